"""Reading the user's YAML, finding shipped files, and writing so that a kill leaves no half."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from spyrl_server.errors import UserError


def shipped(name: str) -> Path:
    """A top-level folder of the project: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name


def named_or_path(name: str, folder: Path, kind: str) -> Path:
    """The YAML file that `name` means: one of those in `folder`, or else a path."""
    known = {path.stem: path for path in sorted(folder.glob("*.yaml"))}
    path = known.get(name, Path(name).expanduser())
    if not path.is_file():
        raise UserError(f"{name} is neither a file nor a shipped {kind} ({', '.join(known)})")
    return path


class _EachKeyOnce(yaml.SafeLoader):
    """PyYAML lets a second `game:` silently replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = yaml.load(file, _EachKeyOnce)
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"cannot read {path}: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold `key: value` lines")
    return content


def merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """`over` laid on `base`, section by section."""
    result = dict(base)
    for key, value in over.items():
        both_sections = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_sections else value
    return result


def write_atomically(path: Path, text: str, mode: int = 0o644) -> None:
    with appearing_whole(path) as draft:
        draft.touch(mode)
        draft.write_text(text, encoding="utf-8")


@contextmanager
def appearing_whole(path: Path) -> Iterator[Path]:
    """Give a draft's path; the file or folder made there is flushed, then renamed to `path`."""
    draft = path.with_name(f".{path.name}.draft")
    path.parent.mkdir(parents=True, exist_ok=True)
    remove(draft)
    try:
        yield draft
        for written in (*draft.rglob("*"), draft):
            _flush(written)
        if path.is_dir():
            remove(path)
        draft.replace(path)
        _flush(path.parent)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
