"""Asking a method what an update should learn, and keeping its state as a checkpoint can."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from spyrl_server.episode.rollout import Rollout
from spyrl_server.episode.training_items import TrainingItem
from spyrl_server.errors import UserError, with_place
from spyrl_server.play.method import Method, figures_of


@dataclass(frozen=True)
class Plan:
    """What one update will learn from, and what follows from its games."""

    phase: str
    items: Sequence[Sequence[TrainingItem]]
    figures: dict[str, float]
    state: Any
    """The method's state after the update, as plain JSON."""
    in_turn: Sequence[str] = ()


class Planner:
    """Between calls the method's state is plain JSON, so a resumed run sees what any other does."""

    def __init__(self, method: Method) -> None:
        self._method = method
        with self._as_the_users_fault():
            start = method.start()
            self._state = TypeAdapter(type(start))
            self.first_state = self._state.dump_python(start, mode="json")

    def phase(self, step: int, state: Any) -> str:
        with self._as_the_users_fault():
            phase = self._method.phase(step, self._state.validate_python(deepcopy(state)))
            if phase not in (known := self._method.outline.phases):
                raise UserError(f"`phase` gave {phase!r}, which is none of {', '.join(known)}")
        return phase

    def plan(self, games: Sequence[Rollout], step: int, state: Any) -> Plan:
        phase = self.phase(step, state)
        with self._as_the_users_fault():
            batch = self._method.batch(games, phase, self._state.validate_python(deepcopy(state)))
            roles = {item.role for game in batch.items for item in game}
            if idle := roles - set(self._method.outline.phases[phase]):
                raise UserError(f"`batch` trains the {min(idle)}, which the phase {phase} does not")
            after = self._state.dump_python(batch.state, mode="json", warnings="error")
            figures = figures_of(self._method, games)
            return Plan(phase, batch.items or [[]], figures, after, batch.in_turn)

    @contextmanager
    def _as_the_users_fault(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            problem = error if isinstance(error, UserError) else f"it raised {with_place(error)}"
            raise UserError(f"the method {self._method.outline.name}: {problem}") from error
