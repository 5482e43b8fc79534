"""Commands that only read a run. They take no lock, so they work while it is going."""

import sys
from collections.abc import Sequence
from pathlib import Path

from spyrl_server.errors import UserError
from spyrl_server.files import write_atomically
from spyrl_server.folder import RunFolder
from spyrl_server.links import link, local_url
from spyrl_server.settings import load_settings, saved_run
from spyrl_server.store import open_store

_EXAMPLES = 12


def print_games(name: str, overrides: Sequence[str]) -> None:
    folder = _folder(name)
    if not folder.started:
        return
    with open_store(load_settings(name, overrides).config, folder, writing=False) as store:
        for game in store.games.finished():
            sys.stdout.buffer.write(game.model_dump_json(ensure_ascii=True).encode() + b"\n")


def write_report(name: str, overrides: Sequence[str], file: Path | None) -> Path:
    from spyrl_server.people.comparing import tallies
    from spyrl_trainer.evaluation.report import render
    from spyrl_trainer.evaluation.summary import summarize

    folder, settings = started_folder(name), load_settings(name, overrides)
    with open_store(settings.config, folder, writing=False) as store:
        audits, people = store.audits(), tallies(store.preferences.all())
    page = render(settings, folder, summarize(settings.config, folder, audits, _EXAMPLES), people)
    file = file or folder.path / "report.html"
    try:
        if file.is_dir():
            file = file / "report.html"
        write_atomically(file, page)
    except OSError as error:
        raise UserError(
            f"cannot write {file} ({error.strerror}): choose another with -o"
        ) from error
    return file


def started_folder(name: str) -> RunFolder:
    folder = _folder(name)
    if not folder.started:
        raise UserError(f"the run in {name} has not started")
    return folder


def print_link(name: str, overrides: Sequence[str]) -> None:
    folder, server = _folder(name), load_settings(name, overrides).config.server
    print(link(server.public_url or local_url(server.host, server.port), folder.token()))


def _folder(name: str) -> RunFolder:
    path = saved_run(name)
    if path is None:
        raise UserError(f"{name} is not a run's folder")
    return RunFolder(path)
