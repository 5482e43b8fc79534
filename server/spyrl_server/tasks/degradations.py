"""A task's degradation: one of ours by name, or a user's function as `file.py:name`."""

import sys
from random import Random
from types import ModuleType
from typing import Any

from spyrl_server.errors import UserError
from spyrl_server.game.degrade import DEGRADATIONS, Degradation
from spyrl_server.game.types import Span


def degradation_of(name: str, code: str | None) -> Degradation:
    """This runs the user's code, so it is called only where games are dealt."""
    if code is None:
        return DEGRADATIONS[name]
    file, _, function = name.rpartition(":")
    module = sys.modules["spyrl_degradation"] = ModuleType("spyrl_degradation")
    try:
        exec(compile(code, file, "exec"), vars(module))
    except Exception as error:
        raise UserError(f"cannot load {file}: {error!r}") from error
    if not callable(hide := getattr(module, function, None)):
        raise UserError(f"{file} has no function {function}")

    def checked(text: str, mask: float, random: Random) -> Span:
        where = f"on the document that starts {text[:40]!r}"
        try:
            result: Any = hide(text, mask, random)
        except Exception as error:
            raise UserError(f"{name} failed {where}: {error!r}") from error
        match result:
            case [int(start), int(end)] | Span(start, end) if 0 <= start <= end <= len(text):
                return Span(start, end)
        raise UserError(
            f"{name} must return (start, end) within the text's {len(text)} characters, "
            f"but gave {repr(result)[:60]} {where}"
        )

    return checked
