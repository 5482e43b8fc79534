"""Commands that only read a run. They take no lock, so they work while it is going."""

import sys
from collections.abc import Sequence

from spyrl_server.errors import UserError
from spyrl_server.folder import RunFolder
from spyrl_server.links import link, local_url
from spyrl_server.settings import load_settings, saved_run
from spyrl_server.store import open_store


def print_games(name: str, overrides: Sequence[str]) -> None:
    folder = _folder(name)
    if not folder.started:
        return
    with open_store(load_settings(name, overrides).config, folder, writing=False) as store:
        for game in store.games.finished():
            sys.stdout.buffer.write(game.model_dump_json(ensure_ascii=True).encode() + b"\n")


def print_link(name: str, overrides: Sequence[str]) -> None:
    folder, server = _folder(name), load_settings(name, overrides).config.server
    print(link(server.public_url or local_url(server.host, server.port), folder.token()))


def _folder(name: str) -> RunFolder:
    path = saved_run(name)
    if path is None:
        raise UserError(f"{name} is not a run's folder")
    return RunFolder(path)
