"""Errors that are somebody's to fix, as opposed to bugs."""

import re
import traceback
from pathlib import PurePath

from pydantic import ValidationError

_LIBRARY = re.compile(r"/(lib/python[\d.]+|site-packages|spyrl_server)/")


class UserError(Exception):
    """A mistake in what the user asked for. The message names it, and says what to do."""


class NotFoundError(UserError):
    """The thing that was asked for does not exist."""


class UnknownTokenError(UserError):
    """The caller has no token, or one that opens nothing."""


class ForbiddenError(UserError):
    """The caller's token does not open this."""


class ConflictError(UserError):
    """The request is well formed, but does not fit the present state."""


class EpisodeError(UserError):
    """One episode has failed for a reason of its own, and others can go on."""


class SamplerDownError(Exception):
    """The sampler cannot be reached, or does not hold the weights that it should."""


class ReloadError(SamplerDownError):
    """The sampler is up, and has failed to take new weights."""


class StoppedError(Exception):
    """The run has stopped itself, because going on would do harm. The message says why."""


def explain(error: ValidationError) -> str:
    """One line that names each offending key."""
    problems = []
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "unknown key"
        problems.append(f"{key}: {message}" if key else message)
    return "; ".join(problems)


def first_line(error: BaseException) -> str:
    """The gist of a library's error, for quoting in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def first_cause(error: BaseException) -> BaseException:
    """What a task group has wrapped."""
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def with_place(error: BaseException) -> str:
    """An error in a user's code, with the last line outside any library that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if not _LIBRARY.search(each.filename)] or frames
    return (
        f"{error!r} at {PurePath(own[-1].filename).name}:{own[-1].lineno}" if own else repr(error)
    )
