"""Every setting of a run. docs/configuration.md explains them."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from spyrl_server.urls import checked_url

Share = Annotated[float, Field(ge=0, le=1)]
ShareBelowOne = Annotated[float, Field(ge=0, lt=1)]
OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)
Url = Annotated[str, AfterValidator(checked_url)]
"""It may hold a secret. A key of this type must end in `url`, which keeps that out of files."""


class Section(BaseModel):
    """A group of settings. It cannot be changed, and refuses a key that it does not know."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        hide_input_in_errors=True,
    )


class RunConfig(Section):
    """Where a run is kept, and how long it goes on."""

    dir: Path
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    steps: PositiveInt = 100
    checkpoint_every: PositiveInt = 5
    keep_checkpoints: PositiveInt = 2
    max_hours: PositiveFloat | None = None
    wandb_project: str | None = None


class ModelConfig(Section):
    """The starting model, and which of its weights are trained."""

    name: str = "Qwen/Qwen3-4B-Instruct-2507"
    revision: str | None = None
    policies: Literal["shared", "separate"] = "shared"
    lora_rank: PositiveInt | None = None
    lora_targets: Annotated[list[str], OneOrMany] | None = None
    lora_all_layers: bool = False
    dtype: Literal["auto", "bfloat16", "float32"] = "auto"

    _own_copy: Path | None = None

    @property
    def location(self) -> str:
        """Where the model is loaded from: `name`, unless its run keeps a merged copy of it."""
        return str(self._own_copy or self.name)

    def copied_to(self, folder: Path) -> Self:
        model = self.model_copy()
        model._own_copy = folder
        return model

    @model_validator(mode="after")
    def _separate_policies_are_adapters(self) -> Self:
        if self.policies == "separate" and self.lora_rank is None:
            raise ValueError("separate policies are LoRA adapters: set model.lora_rank, say to 16")
        return self


class DataConfig(Section):
    """The documents, and which of them are held out."""

    paths: Annotated[list[str], OneOrMany] = []
    field: str | None = None
    reference: str | None = None
    held_out: ShareBelowOne = 0.05
    held_out_paths: Annotated[list[str], OneOrMany] = []
    limit: PositiveInt | None = None
    passages: bool = True
    encoding: str = "utf-8"

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"{name} is not a text encoding, such as cp1252 or gbk") from error
        return name


class GameConfig(Section):
    """The size of a game, its sampling, and the limits on its texts."""

    players: Annotated[int, Field(ge=3, le=9)] = 5
    voters: PositiveInt = 5
    mask: Share = 0.2
    think: bool = True
    ballot: Literal["reasoned", "scored"] = "reasoned"
    voter_sees: Literal["document", "own_view"] = "document"
    turns: Literal["parallel", "sequential"] = "parallel"
    rounds: Annotated[int, Field(ge=1, le=9)] = 1
    picture_size: Annotated[int, Field(ge=16, le=1024)] | None = None
    temperature: Annotated[float, Field(ge=0.01, le=2)] = 1.0
    max_document_tokens: PositiveInt = 8192
    max_think_tokens: PositiveInt = 1024
    max_output_tokens: PositiveInt = 1024
    max_vote_tokens: PositiveInt = 2048


class TermConfig(Section):
    """A user's function whose value, times `weight`, is added to the writer's reward."""

    function: str
    weight: float = 1.0

    @model_validator(mode="before")
    @classmethod
    def _a_name_is_enough(cls, value: object) -> object:
        return {"function": value} if isinstance(value, str) else value

    @field_validator("function")
    @classmethod
    def _names_a_function(cls, name: str) -> str:
        if not all(name.rpartition(":")):
            raise ValueError("write it like rewards.py:brevity")
        return name


class RewardConfig(Section):
    """Which method is played, and what it pays for."""

    source: str = "game"
    terms: Annotated[list[TermConfig], OneOrMany] = []
    term_seconds: PositiveFloat = 30
    fouls: bool = True
    reader: NonNegativeFloat | None = None
    key_words: NonNegativeFloat = 1.0
    agreement: NonNegativeFloat | None = None
    civilians: Literal["votes", "ranking"] = "votes"
    beta: NonNegativeFloat = 0.1
    lambda_: NonNegativeFloat = Field(0.1, alias="lambda")
    rae: bool = True
    rae_decay: ShareBelowOne = 0.9

    def user_code(self) -> list[str]:
        """The names of the user's functions and class, each as `file.py:name`."""
        names = [self.source, *(term.function for term in self.terms)]
        return [name for name in names if ":" in name]


class ReasoningConfig(Section):
    """The settings of R-Zero, SPICE and Absolute Zero, in which one role sets another tasks."""

    proposals: Annotated[int, Field(ge=2)] = 4
    attempts: Annotated[int, Field(ge=2)] = 8
    replies: Annotated[int, Field(ge=2)] = 5
    challenger_updates: NonNegativeInt = 5
    solver_updates: PositiveInt = 15
    examples: PositiveInt = 6
    buffer: PositiveInt = 16384
    seed_updates: NonNegativeInt = 4


class GateConfig(Section):
    """Eq. 14's thresholds, and the bounds on a phase's length."""

    accuracy_to_perform: Share = 0.9
    abstention_to_perform: Share = 0.1
    error_to_detect: Share = 0.4
    abstention_to_detect: Share = 0.5
    min_updates: PositiveInt = 5
    max_updates: PositiveInt = 20

    @model_validator(mode="after")
    def _bounds_are_in_order(self) -> Self:
        if self.min_updates > self.max_updates:
            raise ValueError("min_updates is above max_updates")
        return self


class CollapseConfig(Section):
    """The limits beyond which a run counts as collapsed."""

    kl: PositiveFloat = 5.0
    empty: Share = 0.5
    patience: PositiveInt = 3
    no_signal: PositiveInt = 20


class TrainConfig(Section):
    """The optimizer, the schedule, and how an update is cut to fit in memory."""

    games_per_step: PositiveInt = 128
    minibatches: PositiveInt = 8
    lr: PositiveFloat = 1e-6
    detector_lr: PositiveFloat | None = None
    clip: PositiveFloat = 0.2
    kl: NonNegativeFloat = 0.001
    max_grad_norm: PositiveFloat = 1.0
    schedule: Literal["paired", "strict", "gated", "joint", "performing_only", "detection_only"] = (
        "paired"
    )
    gate: GateConfig = GateConfig()
    smoothing: ShareBelowOne = 0.95
    head_start: NonNegativeInt = 0
    min_detection: Share = 0.0
    decoys: NonNegativeInt = 2
    max_staleness: NonNegativeInt = 1
    max_logprob_gap: PositiveFloat = 1.0
    collapse: CollapseConfig = CollapseConfig()
    trial: bool = True
    micro_batch_tokens: PositiveInt = 32768
    gradient_checkpointing: bool = True
    prefix_tree: bool = True
    zero_stage: Annotated[int, Field(ge=1, le=3)] | None = None
    server_url: Url | None = None


class EvalConfig(Section):
    """How and how often the policy is tried on held-out documents."""

    documents: NonNegativeInt = 64
    every: PositiveInt = 10
    stop_on_harm: bool = True
    stop_on_relapse: bool = False
    score: str | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.0


class JudgeConfig(Section):
    """An outside model that rates or compares outputs."""

    url: Url | None = None
    model: str | None = None
    requests: PositiveInt = 8


class ServerConfig(Section):
    """The game server's address, and the services that it uses."""

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    public_url: Url | None = None
    database_url: Url | None = None
    redis_url: Url | None = None
    players_url: Url | list[Url] | None = None
    tensor_parallel: PositiveInt = 1
    vllm: dict[str, JsonValue] = {}
    batch_tokens: PositiveInt | None = None
    max_requests: PositiveInt = 256
    turn_seconds: PositiveFloat = 600
    invite_hours: PositiveFloat = 48

    @field_validator("vllm")
    @classmethod
    def _without_secrets(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if any(name.replace("_", "-").endswith(("api-key", "hf-token")) for name in options):
            raise ValueError("it is saved with the run, so set VLLM_API_KEY or HF_TOKEN instead")
        return options


class Config(Section):
    """All the settings of a run."""

    run: RunConfig
    model: ModelConfig = ModelConfig()
    data: DataConfig = DataConfig()
    task: str = "summarization"
    game: GameConfig = GameConfig()
    reward: RewardConfig = RewardConfig()
    reasoning: ReasoningConfig = ReasoningConfig()
    train: TrainConfig = TrainConfig()
    eval: EvalConfig = EvalConfig()
    judge: JudgeConfig = JudgeConfig()
    server: ServerConfig = ServerConfig()
