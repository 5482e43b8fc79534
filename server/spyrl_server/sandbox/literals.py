"""Python's literals, read from text that nobody vouches for. Nothing here runs that text."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_SOURCE = 50_000
"""Characters. The parser's time and memory are bounded by this."""

# The parser warns of such things as an unknown escape, which are no news in a model's text.
warnings.filterwarnings("ignore", module="<unknown>")


class ProgramError(Exception):
    """A program, an input or an answer cannot be used. The message says why."""


def syntax_of(source: str) -> ast.Module:
    """The syntax tree of a program."""
    with _reading(source, "Python"):
        return ast.parse(source)


def value_of(literal: str) -> object:
    """The number, text or container that is spelled so. It holds only built-in types."""
    with _reading(literal, "a literal"):
        return ast.literal_eval(literal.strip())


def literal_arguments(arguments: str) -> str:
    """A call's arguments in their standard spelling, if each one is a literal."""
    with _reading(arguments, "a list of literal arguments"):
        match ast.parse(f"f({arguments}\n)", mode="eval").body:
            case ast.Call(ast.Name(), positional, named) if all(each.arg for each in named):
                for node in (*positional, *(each.value for each in named)):
                    ast.literal_eval(node)
                return ", ".join(ast.unparse(each) for each in (*positional, *named))
        raise ValueError


def fenced(text: str, label: str) -> list[str]:
    """What each of a reply's code blocks with this label holds, in order."""
    return [block.strip() for block in re.findall(rf"```{label}\s(.*?)```", text, re.DOTALL)]


@contextmanager
def _reading(text: str, expected: str) -> Iterator[None]:
    if len(text) > _LONGEST_SOURCE:
        raise ProgramError(f"it has over {_LONGEST_SOURCE:,} characters")
    try:
        yield
    except SyntaxError, ValueError, TypeError, ArithmeticError, MemoryError, RecursionError:
        raise ProgramError(f"{text[:40]!r} is not {expected}") from None
