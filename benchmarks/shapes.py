"""The games that the speed benchmarks play: real prompts, on documents of a given length."""

from dataclasses import dataclass
from pathlib import Path
from random import Random

from spyrl_server.config.settings import Settings, load_settings
from spyrl_server.corpus import demo
from spyrl_server.episode.actions import Reply
from spyrl_server.episode.prefixes import Tokens
from spyrl_server.episode.training_items import Experience
from spyrl_server.methods.spy.game import SpyGame
from spyrl_server.methods.spy.types import SpyRole

PLAYERS, MASK, INSTRUCTION_TOKENS, ROLE_TOKENS = 5, 0.2, 64, 48
_ONE_ROUND = (
    f"reward.source={Path(__file__).with_name('any_question.py')}:AnyQuestion",
    f"reasoning={{proposals: {PLAYERS}, challenger_updates: 1, solver_updates: 1}}",
    "model={policies: shared, lora_rank: null}",
    "eval.documents=0",
)
"""R-Zero as TRL can play it too: one model, and groups of one size."""
_SPY_ROLES = (SpyRole.DETECTOR, SpyRole.PERFORMER)
_OTHER_ROLES = {"reader": ("performer", "performer"), "r-zero": ("challenger", "solver")}


@dataclass(frozen=True)
class Shape:
    model: str
    document: int
    reply: int
    games: int
    """In an update."""
    task: str = "summarization"
    checkpointing: bool = False

    def overrides(self) -> list[str]:
        lengths = f"max_document_tokens: {self.document}, max_output_tokens: {self.reply}"
        return [
            f"model.name={self.model}",
            f"game={{think: false, {lengths}, max_vote_tokens: {self.reply}}}",
            f"train={{games_per_step: {self.games}, minibatches: 1, max_staleness: 0}}",
            f"train.gradient_checkpointing={self.checkpointing}",
            *(_ONE_ROUND if self.task == "r-zero" else []),
        ]

    def settings(self, *more: str) -> Settings:
        return load_settings(self.task, [*self.overrides(), *more])

    def method(self, *more: str) -> SpyGame:
        return SpyGame(self.settings(*more))

    @property
    def roles(self) -> tuple[str, str]:
        """The role that each of the two timed updates trains."""
        return _OTHER_ROLES.get(self.task, _SPY_ROLES)

    @property
    def steps(self) -> int:
        """How many make two updates. A step of the spy game has one for each role."""
        return 1 if self.roles == _SPY_ROLES else 2

    def documents(self) -> list[str]:
        """For two updates. Each is longer than it may be, so it is cut to the length."""
        random, reports = Random(0), demo.reports()
        count = self.document // 20 + 1
        return [" ".join(random.sample(reports, count)) for _ in range(2 * self.games)]

    def played(self, role: SpyRole) -> list[list[Experience]]:
        """An update's games in random tokens, with replies of full length."""
        return [self._game(role, Random(number)) for number in range(self.games)]

    def _game(self, role: SpyRole, random: Random) -> list[Experience]:
        def tokens(count: int) -> Tokens:
            return tuple(random.choices(range(100, 1000), k=count))

        document, instruction = tokens(self.document), tokens(INSTRUCTION_TOKENS)
        if role is SpyRole.DETECTOR:
            prompts = [document + instruction + tokens(PLAYERS * self.reply)] * PLAYERS
        else:
            hidden = round(MASK * self.document)
            start = (self.document - hidden) // 2  # where it is on average
            masked = document[:start] + tokens(3) + document[start + hidden :]
            civilian, spy = (
                view + instruction + tokens(ROLE_TOKENS) for view in (document, masked)
            )
            prompts = [civilian] * (PLAYERS - 1) + [spy]
        replies = [
            Reply(prompt + tokens(self.reply), (-10.0,) * self.reply, 0) for prompt in prompts
        ]
        return [Experience(role, (reply,), random.gauss(0, 1)) for reply in replies]
