"""The valid tasks so far. They are the method's state, so they go back with a checkpoint."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from spyrl_server.methods.absolute_zero.tasks import Call, Kind, ProgramTask

_IDENTITY = ProgramTask("def f(x):\n    return x", (Call("'Hello World'", "'Hello World'"),))


@dataclass(frozen=True)
class Buffers:
    """The tasks of each kind, oldest first."""

    tasks: Mapping[Kind, tuple[ProgramTask, ...]]
    newest: dict[Kind, int]
    """How many of each kind the latest update has added."""

    @classmethod
    def seeded(cls) -> Buffers:
        tasks = {kind: () if kind is Kind.INDUCTION else (_IDENTITY,) for kind in Kind}
        return cls(tasks, dict.fromkeys(Kind, 0))

    def extended(self, new: Mapping[Kind, Sequence[ProgramTask]], size: int) -> Buffers:
        """The buffers after an update. A task is kept once, and a full one drops its oldest."""
        tasks = {k: tuple(dict.fromkeys([*old, *new.get(k, ())])) for k, old in self.tasks.items()}
        newest = {kind: min(size, len(tasks[kind]) - len(self.tasks[kind])) for kind in Kind}
        return Buffers({kind: own[-size:] for kind, own in tasks.items()}, newest)

    def to_solve(self, kind: Kind, place: int, random: Random) -> ProgramTask | None:
        """The task for a kind's game at this place in an update: the new ones, and then any."""
        if place < self.newest[kind]:
            return self.tasks[kind][-1 - place]
        return random.choice(self.tasks[kind]) if self.tasks[kind] else None

    def examples(self, kind: Kind, count: int, random: Random) -> list[ProgramTask]:
        return random.sample(self.tasks[kind], min(count, len(self.tasks[kind])))

    def any_program(self, random: Random) -> str:
        return random.choice(self.tasks[Kind.DEDUCTION] + self.tasks[Kind.ABDUCTION]).program
