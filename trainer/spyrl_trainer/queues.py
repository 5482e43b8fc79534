"""The seam through which finished games reach the trainer."""

from typing import Protocol

from spyrl_server.rollout import Rollout
from spyrl_trainer.client import ServerClient


class Queue(Protocol):
    async def poll(self, step: int) -> list[Rollout]:
        """All of the step's games or, if they are not all in after a moment, none."""


class DirectQueue:
    """Straight from the game server, which has them in its database."""

    def __init__(self, server: ServerClient) -> None:
        self._server = server

    async def poll(self, step: int) -> list[Rollout]:
        return await self._server.rollouts(step)
