"""What a Python caller can pass in place of a file: functions, a class, and documents."""

import json
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeGuard

from spyrl_server.config.settings import Overrides, Settings, load_settings, nested
from spyrl_server.config.user_code import IN_PYTHON, Code, code_of
from spyrl_server.errors import UserError
from spyrl_server.files import merged
from spyrl_server.play.method import Method

_SCRATCH = "spyrl-given-"

type Reward = Callable[[str, str], float | Awaitable[float]] | str
"""A function of a document and an output, or the name of one, as in `rewards.py:brevity`."""

type Rewards = Sequence[Reward | tuple[Reward, float]]
"""Each may come with its weight, which is otherwise 1."""

type Name = str | os.PathLike[str]
type Data = Name | Iterable[str] | Iterable[Mapping[str, Any]]
"""A file's name, or else texts or rows, such as a list or a `datasets.Dataset`."""


@contextmanager
def settings_from(
    config: Name,
    overrides: Overrides = (),
    rewards: Rewards = (),
    method: type[Method] | str | None = None,
    documents: Data | None = None,
    held_out: Data | None = None,
) -> Iterator[Settings]:
    """The settings, with the arguments in place of their keys. They hold while the block lasts."""
    name, values, code = os.fspath(config), nested(overrides), dict[str, Code]()

    def named(given: Callable[..., Any] | str) -> str:
        if isinstance(given, str):
            return given
        if not callable(given):
            raise UserError(f"{repr(given)[:60]} is neither a function nor the name of one")
        found = code_of(given, code)
        code[found.name] = found
        return found.name

    keys: dict[str, object] = {}
    if method:
        keys["reward.source"] = named(method)
    if callable(rewards) or isinstance(rewards, str):
        raise UserError("`rewards` takes a list, as in rewards=[brevity] or [(brevity, 0.5)]")
    if rewards:
        weighted = (each if isinstance(each, tuple) else (each, 1.0) for each in rewards)
        keys["reward.terms"] = [{"function": named(f), "weight": w} for f, w in weighted]
    settings = load_settings(name, merged(values, nested(keys)), code.values())
    with ExitStack() as stack:
        for key, data in (("paths", documents), ("held_out_paths", held_out)):
            if data is not None:
                path = stack.enter_context(as_file(data, settings.config.data.field))
                if not is_name(data):
                    entry = f"{IN_PYTHON}:{Path(path).name}"
                    settings = replace(
                        settings, given_files={**settings.given_files, entry: Path(path)}
                    )
                settings = settings.changed("data", **{key: [path if is_name(data) else entry]})
        yield settings


def is_name(data: Data) -> TypeGuard[Name]:
    return isinstance(data, str | os.PathLike)


@contextmanager
def as_file(data: Data, field: str | None) -> Iterator[str]:
    """The name of a file with these data. Texts go into `field`, in a file named by its digest."""
    if is_name(data):
        yield os.fspath(data)
        return
    # Going through one of these would give the names of its splits or columns.
    if isinstance(data, Mapping) or hasattr(data, "columns") or not isinstance(data, Iterable):
        raise UserError(
            f"cannot take a {type(data).__name__} as data: pass a list of texts or of rows, or "
            "one split of a data set"
        )
    with TemporaryDirectory(prefix=_SCRATCH) as folder:
        draft, digest = Path(folder, "draft"), sha256()
        with draft.open("wb") as file:
            for item in data:
                row = item if isinstance(item, Mapping) else {field or "text": item}
                line = json.dumps(dict(row), default=_as_json).encode() + b"\n"
                digest.update(line)
                file.write(line)
        yield str(draft.rename(draft.with_name(f"{digest.hexdigest()[:12]}.jsonl")))


def without_scratch_folders(text: str) -> str:
    """The text as it would be on another call with the same data."""
    return re.sub(rf"{_SCRATCH}\w+", "", text)


def _as_json(value: Any) -> object:
    """An array is a list. Whatever else JSON cannot say, such as a picture, is no text."""
    return value.tolist() if hasattr(value, "tolist") else None
