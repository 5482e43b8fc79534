"""From a command line to a run's settings: the task's defaults, then the file, then overrides."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from spyrl_server.config.reward_code import find_code, read_copy
from spyrl_server.config.schema import Config, ModelConfig, ServerConfig
from spyrl_server.config.scrubbing import scrub
from spyrl_server.config.starting_model import START_FOLDER, with_own_copy
from spyrl_server.config.task import Task, is_in_a_run, load_task
from spyrl_server.config.typed_yaml import DEEPEST, read_value, read_yaml
from spyrl_server.config.user_code import Code, load_function
from spyrl_server.errors import UserError, explain
from spyrl_server.files import CONFIG_FILE, RUN_FILE, TASK_FILE, merged, named_or_path, shipped
from spyrl_server.urls import without_credentials

_FOR_ONE_START = ("host", "public_url")
"""The keys of `server` that decide who can reach it. A run's folder neither keeps nor sets them."""


type Overrides = Sequence[str] | Mapping[str, Any]
"""Either texts such as `game.players=4`, or values by key, such as `{"game.players": 4}`."""


@dataclass(frozen=True)
class Settings:
    """All that defines a run: its config, its task, and the user's code that the config names."""

    config: Config
    task: Task
    code: Mapping[str, Code] = field(default_factory=dict)
    given_files: Mapping[str, Path] = field(default_factory=dict)
    """For each entry of `data` that stands for documents from Python, the file that has them."""

    def changed(self, section: str, **values: object) -> Settings:
        """A copy with other values for some keys of one section. They are not validated."""
        new = getattr(self.config, section).model_copy(update=values)
        return replace(self, config=self.config.model_copy(update={section: new}))

    def with_model(self, model: ModelConfig) -> Settings:
        return replace(self, config=self.config.model_copy(update={"model": model}))

    def on_one_machine(self) -> Settings:
        """The same run, with no other program to rely on."""
        urls = dict.fromkeys(("database_url", "redis_url", "players_url"))
        alone = self.changed("train", zero_stage=None, server_url=None)
        return alone.changed("server", host=ServerConfig().host, **urls)

    def all_code(self) -> list[Code]:
        return [*self.task.code(), *self.code.values()]

    def load_code(self) -> None:
        """Find out now, before anything slow, whether the user's code is trusted and loads."""
        for code in self.all_code():
            load_function(code)


def load_settings(name: str, overrides: Overrides = (), given: Iterable[Code] = ()) -> Settings:
    """Read a shipped config, a YAML file or a run's folder, and lay the overrides over it.

    `given` is the code that was passed to the Python API, which the overrides may name.
    """
    saved = saved_run(name)
    path = saved / CONFIG_FILE if saved else named_or_path(name, shipped("configs"), "config")
    values = merged({"run": {"dir": f"runs/{path.stem}"}}, read_yaml(path))
    if saved:
        scrub(saved)
        values = merged(keepable(values), {"run": {"dir": str(saved)}})  # it may have been moved
    changes = nested(overrides)
    task = _task_of(path, saved, values, merged(values, changes))
    defaults = {"game": task.game.model_dump(exclude_unset=True)}
    try:
        config = Config.model_validate(merged(defaults, merged(values, changes)))
    except ValidationError as error:
        raise UserError(f"{name}: {explain(error)}") from error
    if (folder := config.run.dir.expanduser()) != saved and saved_run(str(folder)):
        scrub(folder)
    known = (read_copy(saved) if saved else {}) | {code.name: code for code in given}
    code = {
        each: known.get(each) or find_code(each, path, own=not is_in_a_run(path))
        for each in config.reward.user_code()
    }
    return Settings(config, task, code).with_model(
        with_own_copy(config.model, folder / START_FOLDER)
    )


def nested(overrides: Overrides) -> dict[str, Any]:
    """The overrides as sections of a config. A later one beats an earlier one."""
    if isinstance(overrides, str):
        overrides = [overrides]
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_parse, overrides)
    values: dict[str, Any] = {}
    for key, value in pairs:
        section = _plain(value)
        for part in reversed(key.split(".")):
            section = {part: section}
        values = merged(values, section)
    return values


def _plain(value: Any) -> Any:
    """A value from Python, with its paths as text."""
    if isinstance(value, Mapping):
        return nested(value)
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _task_of(
    path: Path, saved: Path | None, in_file: dict[str, Any], overridden: dict[str, Any]
) -> Task:
    """A run's folder has its own copy of the task, which holds unless an override names another."""
    name, score = overridden.get("task", Config.model_fields["task"].default), _score_in(overridden)
    if not isinstance(name, str):
        raise UserError(f"{path}: task must be the name of a shipped task, or the path of a file")
    return load_task(
        str(saved / TASK_FILE) if saved and name == in_file.get("task") else name,
        score,
        own_score=not saved_run(str(path.parent)) or score != _score_in(in_file),
    )


def without_secrets(values: dict[str, Any]) -> dict[str, Any]:
    """A config's values with no credential in any URL."""

    def shown(key: str, value: object) -> object:
        if isinstance(value, dict):
            return without_secrets(value)
        if isinstance(value, list):
            return [shown(key, each) for each in value]
        is_url = str(key).endswith("url") and isinstance(value, str)
        return without_credentials(str(value)) if is_url else value

    return {key: shown(key, value) for key, value in values.items()}


def keepable(values: dict[str, Any]) -> dict[str, Any]:
    """What a run's folder may say of a config's values."""
    values = without_secrets(values)
    if isinstance(server := values.get("server"), dict):
        values["server"] = {key: server[key] for key in server if key not in _FOR_ONE_START}
    return values


def saved_run(name: str) -> Path | None:
    """The run's folder, if `name` is one or is the config saved in one."""
    path = Path(name)
    folder = path.parent if path.name == CONFIG_FILE else path
    return folder if (folder / RUN_FILE).is_file() else None


def _score_in(values: dict[str, Any]) -> str | None:
    section = values.get("eval")
    score = section.get("score") if isinstance(section, dict) else None
    return score if isinstance(score, str) else None


def _parse(override: str) -> tuple[str, object]:
    key, equals, text = override.partition("=")
    if not (equals and re.fullmatch(r"[\w.-]+", key)) or key.count(".") >= DEEPEST:
        # What follows the key may be a password.
        start = re.split(r"[^\w.-]", override)[0][:60]
        shown = start if start == override else f"{start}..."
        raise UserError(f"cannot read the override {shown}: write it like game.players=4")
    return key, read_value(key, text)
