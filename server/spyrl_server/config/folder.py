"""A run's folder: its layout, its one writer of each kind, and what may change on resume."""

import json
import os
import secrets
import shlex
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import yaml
from filelock import FileLock, Timeout
from pydantic import BaseModel

from spyrl_server.config.reward_code import write_copy
from spyrl_server.config.schema import Config, ModelConfig, ServerConfig
from spyrl_server.config.settings import Settings, keepable, without_secrets
from spyrl_server.config.starting_model import (
    START_FOLDER,
    ModelFile,
    differing,
    fingerprint,
    pinned,
)
from spyrl_server.config.typed_yaml import read_yaml
from spyrl_server.config.user_code import remember_if_own
from spyrl_server.errors import UserError
from spyrl_server.files import (
    CODE_FILE,
    CONFIG_FILE,
    RUN_FILE,
    TASK_FILE,
    check_format,
    write_atomically,
)
from spyrl_server.urls import without_credentials

FORMAT = 2
_ADDRESS_FORMAT = 1

MAY_CHANGE_ON_RESUME = (
    "run.dir",
    "run.steps",
    "run.checkpoint_every",
    "run.keep_checkpoints",
    "run.max_hours",
    "run.wandb_project",
    "reward.term_seconds",
    "train.max_logprob_gap",
    "train.collapse.kl",
    "train.collapse.empty",
    "train.collapse.patience",
    "train.collapse.no_signal",
    "train.trial",
    "train.micro_batch_tokens",
    "train.gradient_checkpointing",
    "train.prefix_tree",
    "train.zero_stage",
    "train.server_url",
    "eval.every",
    "eval.stop_on_harm",
    "eval.stop_on_relapse",
    "judge.url",
    "judge.requests",
    "server.host",
    "server.port",
    "server.public_url",
    "server.database_url",
    "server.redis_url",
    "server.players_url",
    "server.tensor_parallel",
    "server.vllm",
    "server.batch_tokens",
    "server.max_requests",
    "server.turn_seconds",
    "server.invite_hours",
)

_EARLIER_DEFAULTS: dict[str, object] = {
    "data.passages": False,
    "reward.terms": [],
    "reward.fouls": False,
    "reward.reader": None,
    "reward.civilians": "votes",
    "model.lora_all_layers": True,
    "game.rounds": 1,
    "game.picture_size": None,
    "train.schedule": "strict",
}
"""What these keys were before they existed, or before their defaults changed."""

_OF_THE_SCORE = (
    "eval.score",
    "eval.temperature",
    "data.reference",
    "task.score",
    "task.score_code",
)
"""A run that began before `eval.score` existed keeps its first score, whatever these now say."""


class _Record(BaseModel):
    format: int = FORMAT
    id: str
    fixed: dict[str, Any] | None = None
    model_files: dict[str, ModelFile] | None = None
    """The starting model's files. It is empty for a hub model, and None where nothing is known."""


class _Address(BaseModel):
    format: int = _ADDRESS_FORMAT
    host: str
    port: int
    public_url: str | None


class RunFolder:
    """The folder that holds one run, and the names of the files in it."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()
        self.database = self.path / "games.sqlite"
        self.metrics = self.path / "metrics.jsonl"
        self.checkpoints = self.path / "checkpoints"
        self.held_out = self.path / "held_out"
        self.start = self.path / START_FOLDER
        self.logs = self.path / "logs"
        self.tensorboard = self.path / "tensorboard"
        self.outline = self.path / "method.json"
        self.clock = self.path / "clock.json"
        self.ending = self.path / "ending.json"
        self.given_up = self.path / "server-has-given-up.txt"
        """The stack's server leaves it, with the reason, when it ends for good."""
        self._address_path = self.path / "address.json"
        self._record_path = self.path / RUN_FILE

    @property
    def started(self) -> bool:
        """The settings have passed every check, and now bind the run."""
        return self._record_path.is_file() and self._record.fixed is not None

    @cached_property
    def run_id(self) -> str:
        """Scopes the run's rows, Redis keys and weight folders."""
        return self._record.id

    @property
    def weights(self) -> Path:
        """Holds a folder for each published policy version that the players may still need."""
        return self.path / "weights" / self.run_id

    def published(self) -> dict[int, Path]:
        """The weight folders that are there, by version."""
        return {int(path.name): path for path in self.weights.glob("[0-9]*")}

    @contextmanager
    def locked(self, writer: Literal["server", "trainer"]) -> Iterator[None]:
        """The system frees the lock when its process dies, however it dies."""
        lock = FileLock(self.path / f".{writer}.lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout as error:
            raise UserError(
                f"{self.path} is in use by another {writer}: stop it, or use a new run.dir"
            ) from error
        except OSError as error:
            raise UserError(f"cannot write to run.dir {self.path}: {error.strerror}") from error
        try:
            yield
        finally:
            lock.release()

    def claim(self) -> None:
        """Make this a run's folder, unless a run would write over somebody's files here."""
        if self._record_path.is_file():
            return
        for name in (
            CONFIG_FILE,
            TASK_FILE,
            CODE_FILE,
            self.outline.name,
            self.metrics.name,
            self.checkpoints.name,
            self.held_out.name,
        ):
            if (self.path / name).exists():
                raise UserError(f"{self.path} holds {name} but is no run: use a new run.dir")
        write_atomically(self._record_path, _Record(id=uuid.uuid4().hex[:16]).model_dump_json())

    def pin(self, settings: Settings) -> Settings:
        """The settings with a hub model held to one commit: the run's own, once it has started."""
        settings, fixed = self.as_begun(settings), self._record.fixed if self.started else None
        model = settings.config.model
        commit = (
            fixed.get("model.revision") if fixed and fixed.get("model.name") == model.name else None
        )
        return settings.changed("model", revision=pinned(model, commit).revision)

    def as_begun(self, settings: Settings) -> Settings:
        """A run that has started keeps its own value of a key whose default has changed since."""
        fixed = (self._record.fixed or {}) if self.started else {}
        for key, before in _EARLIER_DEFAULTS.items() if self.started else ():
            section, name = key.split(".")
            given = name in getattr(settings.config, section).model_fields_set
            if not given and fixed.get(key, before) == before:
                settings = settings.changed(section, **{name: before})
        return settings

    def check(self, settings: Settings) -> None:
        """Refuse settings that would make this a different run."""
        earlier = _EARLIER_DEFAULTS | {"task.system": None}
        before = earlier | (self._record.fixed or {}) if self.started else {}
        if not any(self.held_out.glob("step-*.json")):  # a score that has failed can be mended
            before = {key: value for key, value in before.items() if key not in _OF_THE_SCORE}
        changes = [
            _change_in_words(key, before[key], value)
            for key, value in self._binding(settings).items()
            if before.get(key, value) != value
        ]
        if changes:
            raise UserError(
                f"cannot resume {self.path}: {'; '.join(changes)}. Use a new run.dir for a new "
                f"run, or go on with its own settings: spyrl run {shlex.quote(str(self.path))}"
            )
        self.check_model(settings.config.model)

    def check_model(self, model: ModelConfig) -> None:
        """Refuse a starting model whose files are not those that the run began with."""
        if not self.started or (before := self._record.model_files) is None:
            return
        now = fingerprint(model.location, before)
        if before and not now:
            problem = "is not there"
        elif now and not before:
            problem = "was a hub model, and is now the name of a folder too"
        elif changed := differing(before, now):
            problem = f"has changed since the run began ({', '.join(changed)})"
        else:
            return
        raise UserError(
            f"the starting model of {self.path}, {model.name}, {problem}. The run's checkpoints "
            "and scores hold only for the files that it began with: put those back under that "
            "name, or use a new run.dir for a new run."
        )

    def save(self, settings: Settings) -> None:
        values = keepable(settings.config.model_dump(mode="json"))
        if self.started and (port := self._saved_port()) is not None:
            values["server"]["port"] = port  # one that is given at a later start holds once
        for code in settings.all_code():
            remember_if_own(code)
        task = settings.task.model_dump(mode="json", exclude_unset=True)
        files = self._model_files(settings.config.model)
        write_copy(self.path, settings.code.values())
        write_atomically(self.path / TASK_FILE, yaml.safe_dump(task, sort_keys=False))
        write_atomically(self.path / CONFIG_FILE, yaml.safe_dump(values, sort_keys=False))
        record = _Record(id=self.run_id, fixed=self._binding(settings), model_files=files)
        write_atomically(self._record_path, record.model_dump_json(indent=2))

    @contextmanager
    def served_at(self, server: ServerConfig, port: int) -> Iterator[None]:
        """For as long as the block lasts, other commands can find the server by its folder."""
        public_url = server.public_url and without_credentials(server.public_url)
        address = _Address(host=server.host, port=port, public_url=public_url)
        write_atomically(self._address_path, address.model_dump_json())
        try:
            yield
        finally:
            self._address_path.unlink(missing_ok=True)

    def address(self) -> list[str]:
        """Where the run's server is, as overrides. There are none once it has stopped."""
        try:
            address = _Address.model_validate_json(self._address_path.read_bytes())
        except OSError, ValueError:
            return []
        check_format(address.format, _ADDRESS_FORMAT, self._address_path)
        values = address.model_dump(exclude={"format"}, exclude_none=True)
        return [f"server.{key}={value}" for key, value in values.items()]

    def token(self) -> str:
        """The operator's token: SPYRL_TOKEN, or else one made once, that only its owner reads."""
        if given := os.environ.get("SPYRL_TOKEN"):
            return given
        path = self.path / "token"
        if not path.exists():
            write_atomically(path, secrets.token_urlsafe(24), mode=0o600)
        return path.read_text().strip()

    def _binding(self, settings: Settings) -> dict[str, object]:
        earlier = self.started and "eval.score" not in (self._record.fixed or {})
        free = _OF_THE_SCORE if earlier else ()
        return {key: value for key, value in fixed_settings(settings).items() if key not in free}

    def _saved_port(self) -> int | None:
        with suppress(UserError, LookupError, TypeError, ValueError):
            return int(read_yaml(self.path / CONFIG_FILE)["server"]["port"])
        return None

    def _model_files(self, model: ModelConfig) -> dict[str, ModelFile]:
        """The first digests stay for good. Only their stamps follow a copy to another disk."""
        before = self._record.model_files
        now = fingerprint(model.location, before or {})
        return before if before is not None and differing(before, now) else now

    @property
    def _record(self) -> _Record:
        values = json.loads(self._record_path.read_bytes())
        check_format(values["format"], FORMAT, self.path)
        return _Record(**values)


def shareable(config: Config) -> dict[str, Any]:
    """The settings with no credential in them."""
    return without_secrets(config.model_dump(mode="json"))


def fixed_settings(settings: Settings) -> dict[str, object]:
    """All that binds a run, by key. A task counts by its content, not by where its file is."""
    config = settings.config.model_dump(mode="json", exclude={"server": {"vllm"}})
    values = _flat(config | {"task": settings.task.rules()})
    values |= {f"code.{name}": code.source for name, code in settings.code.items()}
    values["whether there is a judge"] = bool(settings.config.judge.url)  # scores must compare
    if values["model.revision"] is None:  # the first commit that is known then binds the run
        del values["model.revision"]
    return {key: value for key, value in values.items() if key not in MAY_CHANGE_ON_RESUME}


def _change_in_words(key: str, before: object, now: object) -> str:
    section, _, rest = key.partition(".")
    if section == "task":
        return f"the task's {rest} has changed"
    if section == "code":
        return f"the code of {rest} has changed"
    return f"{key} was {json.dumps(before)} and is now {json.dumps(now)}"


def _flat(values: dict[str, Any], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in values.items():
        name = prefix + key
        flat |= _flat(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat
