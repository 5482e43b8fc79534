"""A finished game as the trainer needs it: the very tokens that were sampled, and their rewards."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel
from pydantic_core import from_json, to_json, to_jsonable_python

from spyrl_server.episode.actions import Action
from spyrl_server.episode.prefixes import Branch, fold, folded_size, unfold
from spyrl_server.episode.turns import GAME, Episode, Turn

FORMAT = 2


@dataclass(frozen=True)
class Sample:
    """One turn of a game, without what only the page shows."""

    role: str
    text: str
    actions: tuple[Action, ...]
    terms: dict[str, float]
    foul: float = 0.0
    """How badly it breaks the task's rules. A fair turn has 0."""
    dropped_tokens: int = 0
    """The length of a turn that is not for training, and so has no actions here."""

    @classmethod
    def of(cls, turn: Turn) -> Self:
        kept, dropped = (turn.actions, ()) if turn.trained else ((), turn.actions)
        length = sum(len(action.logprobs) for action in dropped)
        return cls(turn.role, turn.text, kept, turn.terms, sum(turn.fouls.values()), length)

    @property
    def tokens(self) -> int:
        """The number of tokens that were sampled."""
        return self.dropped_tokens + sum(len(action.logprobs) for action in self.actions)

    @property
    def reward(self) -> float:
        return sum(self.terms.values())


@dataclass(frozen=True)
class Rollout:
    """One finished game in the trainer's queue."""

    game: int
    slot: int
    """Its place in the queue: update `s` trains on slots `(s - 1) * games_per_step` onwards."""
    samples: tuple[Sample, ...]
    facts: Any = None
    """What the method's `play` returned, as plain dictionaries, lists, texts and numbers."""
    tokens: int = 0
    """Those of all its prompts and replies, with a beginning that several share counted once."""

    @classmethod
    def of(cls, episode: Episode, slot: int) -> Self:
        samples, facts = tuple(map(Sample.of, episode.turns)), to_jsonable_python(episode.facts)
        actions = (action for turn in episode.turns for action in turn.actions)
        tokens = folded_size(sequence for action in actions for sequence in action.sequences)
        return cls(episode.case.number, slot, samples, facts, tokens)

    def samples_of(self, role: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.role == role]

    def encode(self) -> bytes:
        """The game as one line of JSON, in which a prefix that sequences share is stored once."""
        actions = (action for sample in self.samples for action in sample.actions)
        tree = fold(sequence for action in actions for sequence in action.sequences)
        stored = _Stored.model_construct(tree=list(tree.values()), rollout=self)
        return to_json(stored, context={sequence: index for index, sequence in enumerate(tree)})

    @classmethod
    def decode(cls, line: bytes | str) -> Rollout:
        values = from_json(line)
        rollout = _from_format_1(values["rollout"]) if values["format"] == 1 else values["rollout"]
        branches = (Branch(branch["shared"], tuple(branch["rest"])) for branch in values["tree"])
        stored: dict[str, object] = {"tree": [], "rollout": rollout}
        return _Stored.model_validate(stored, context=list(unfold(branches))).rollout


class _Stored(BaseModel):
    format: int = FORMAT
    tree: list[Branch]
    rollout: Rollout


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """That format had a list for each of two roles, and of the texts only how many were empty."""
    samples = [
        {"role": role, "text": "?", "actions": each["actions"], "terms": {GAME: each["reward"]}}
        for role, key in (("performer", "performances"), ("detector", "votes"))
        for each in old[key]
    ]
    for sample in samples[: old.get("empty_outputs", 0)]:
        sample["text"] = ""
    facts = {key: old[key] for key in ("spy", "choices")}
    return {"game": old["game"], "slot": old["slot"], "samples": samples, "facts": facts}
