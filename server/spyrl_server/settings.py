"""From a command line to a run's settings: the task's defaults, then the file, then overrides."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from spyrl_server.config import Config, ServerConfig
from spyrl_server.errors import UserError, explain
from spyrl_server.files import merged, named_or_path, read_yaml, shipped
from spyrl_server.tasks import Task, load_task

CONFIG_FILE, TASK_FILE, RUN_FILE = "config.yaml", "task.yaml", "run.json"


@dataclass(frozen=True)
class Settings:
    config: Config
    task: Task

    def on_one_machine(self) -> "Settings":
        """The same run, with no other program to rely on."""
        train = self.config.train.model_copy(update={"zero_stage": None, "server_url": None})
        alone = dict.fromkeys(("database_url", "redis_url", "players_url"))
        server = self.config.server.model_copy(update=alone | {"host": ServerConfig().host})
        return Settings(
            self.config.model_copy(update={"train": train, "server": server}), self.task
        )


def load_settings(name: str, overrides: Sequence[str] = ()) -> Settings:
    """`name` is a shipped config, a YAML file, or a run's folder."""
    saved = saved_run(name)
    path = saved / CONFIG_FILE if saved else named_or_path(name, shipped("configs"), "config")
    values = merged({"run": {"dir": f"runs/{path.stem}"}}, read_yaml(path))
    if saved:  # the folder may have been moved since
        values = merged(values, {"run": {"dir": str(saved)}})
    named_task = values.get("task")
    for override in overrides:
        values = merged(values, _parse(override))
    task_name = str(values.get("task", Config.model_fields["task"].default))
    task = load_task(str(saved / TASK_FILE) if saved and task_name == named_task else task_name)
    try:
        config = Config.model_validate(
            merged({"game": task.game.model_dump(exclude_unset=True)}, values)
        )
    except ValidationError as error:
        raise UserError(f"{name}: {explain(error)}") from error
    return Settings(config, task)


def saved_run(name: str) -> Path | None:
    """The run's folder, if `name` is one or is the config saved in one."""
    path = Path(name)
    folder = path.parent if path.name == CONFIG_FILE else path
    return folder if (folder / RUN_FILE).is_file() else None


def _parse(override: str) -> dict[str, Any]:
    key, equals, text = override.partition("=")
    if not (key and equals):
        raise UserError(f"cannot read the override {override}: write it like game.players=4")
    try:
        value = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise UserError(f"the value given for {key} is not valid YAML") from error
    first, *rest = key.split(".")
    for part in reversed(rest):
        value = {part: value}
    return {first: value}
