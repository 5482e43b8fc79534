"""`spyrl init`: the files to start a task of one's own from."""

import json
import shlex
from pathlib import Path

from jinja2 import Environment

from spyrl_server.errors import UserError

_STARTER = Path(__file__).with_name("starter")
_FILES = ("config.yaml", "task.yaml", "degradation.py")


def init(folder: Path) -> None:
    if taken := [name for name in _FILES if (folder / name).exists()]:
        raise UserError(f"{folder} already holds {' and '.join(taken)}: name another folder")
    templates = Environment(keep_trailing_newline=True)
    templates.filters["quote"] = lambda path: json.dumps(str(path), ensure_ascii=False)
    texts = {name: (_STARTER / name).read_text(encoding="utf-8") for name in _FILES}
    texts["config.yaml"] = templates.from_string(texts["config.yaml"]).render(folder=folder)
    try:
        (folder / "documents").mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {error.strerror}") from error
    print(f"Wrote {', '.join(str(folder / name) for name in _FILES)}.")
    print(f"Put your documents in {folder / 'documents'}, edit the task, and then:")
    for command in ("inspect", "probe", "run"):
        print(f"  spyrl {command} {shlex.quote(str(folder / 'config.yaml'))}")
