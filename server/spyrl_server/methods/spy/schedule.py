"""Which role the next update trains."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

from spyrl_server.config.schema import TrainConfig
from spyrl_server.methods.spy.types import SpyRole


class Phase(StrEnum):
    """Which of the two roles an update trains."""

    DETECTION = "detection"
    PERFORMING = "performing"
    JOINT = "joint"

    @property
    def roles(self) -> list[SpyRole]:
        """The roles that an update in this phase trains."""
        idle = {Phase.DETECTION: SpyRole.PERFORMER, Phase.PERFORMING: SpyRole.DETECTOR}.get(self)
        return [role for role in SpyRole if role is not idle]


_FIXED = {
    "joint": Phase.JOINT,
    "performing_only": Phase.PERFORMING,
    "detection_only": Phase.DETECTION,
}


def phases_of(config: TrainConfig) -> list[Phase]:
    """The phases that the schedule can come to."""
    if config.schedule in _FIXED:
        return [_FIXED[config.schedule]]
    return [Phase.DETECTION, Phase.JOINT if config.schedule == "paired" else Phase.PERFORMING]


def first_performing_step(config: TrainConfig) -> int | None:
    """The earliest update that can train the performer. None if the schedule never does."""
    if config.schedule in _FIXED:
        return None if config.schedule == "detection_only" else 1
    shortest_phase = {"gated": config.gate.min_updates, "strict": 1}.get(
        config.schedule, int(config.min_detection > 0)
    )
    return 1 + max(config.head_start, shortest_phase)


@dataclass(frozen=True)
class Schedule:
    """The phase of the next update, and what has been seen that decides later ones."""

    phase: Phase
    updates: int = 0
    updates_in_phase: int = 0
    accuracy: float = 0.0
    """The smoothed detection accuracy. `abstention` is smoothed in the same way."""
    abstention: float = 0.0

    @classmethod
    def start(cls, config: TrainConfig) -> Self:
        phases = phases_of(config)
        return cls(phases[-1] if first_performing_step(config) == 1 else phases[0])

    def after(self, accuracy: float, abstention: float, config: TrainConfig) -> Self:
        """The schedule once an update's games have shown these rates."""
        kept = config.smoothing if self.updates else 0.0
        seen = replace(
            self,
            updates=self.updates + 1,
            updates_in_phase=self.updates_in_phase + 1,
            accuracy=kept * self.accuracy + (1 - kept) * accuracy,
            abstention=kept * self.abstention + (1 - kept) * abstention,
        )
        phase = seen._next_phase(config)
        return seen if phase is self.phase else replace(seen, phase=phase, updates_in_phase=0)

    def _next_phase(self, config: TrainConfig) -> Phase:
        if config.schedule in _FIXED:
            return self.phase
        # A weak detector teaches the performer to invent facts.
        if self.updates < config.head_start or self.accuracy < config.min_detection:
            return Phase.DETECTION
        if config.schedule == "paired":
            return Phase.JOINT
        if config.schedule == "gated" and not self._gate_opens(config):
            return self.phase
        return Phase.PERFORMING if self.phase is Phase.DETECTION else Phase.DETECTION

    def _gate_opens(self, config: TrainConfig) -> bool:
        """Eq. 14, between a shortest and a longest phase."""
        gate = config.gate
        if not gate.min_updates <= self.updates_in_phase < gate.max_updates:
            return self.updates_in_phase >= gate.max_updates
        if self.phase is Phase.DETECTION:
            return (
                self.accuracy >= gate.accuracy_to_perform
                and self.abstention <= gate.abstention_to_perform
            )
        return (
            self.accuracy <= 1 - gate.error_to_detect
            or self.abstention >= gate.abstention_to_detect
        )
