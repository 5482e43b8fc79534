"""Spy games with people, in a run that trains by another method."""

from dataclasses import replace

from spyrl_server.config.settings import Settings
from spyrl_server.episode.lengths import Longest
from spyrl_server.episode.roles import Role
from spyrl_server.methods.spy.game import SpyGame
from spyrl_server.methods.spy.types import SpyRole
from spyrl_server.play.method import Method
from spyrl_server.sampling.prompts import Prompter
lazy from spyrl_server.api.context import Context
lazy from spyrl_server.api.human_play import HumanPlayHost


class WithExhibitionGames(Method):
    """People play and vote beside the run's writer. The model's own votes are untrained."""

    exhibition_roles = (Role(SpyRole.DETECTOR.value, frozen=True),)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        task = settings.task
        self.plays_with_people = bool(task.perform and task.vote and task.match)
        self._spy_game = SpyGame(settings) if self.plays_with_people else None

    def exhibition_lengths(self, prompter: Prompter) -> list[Longest]:
        """They are all put down to the frozen role, since nothing is trained on them."""
        sizes = self._spy_game.longest(prompter) if self._spy_game else []
        return [replace(each, role=SpyRole.DETECTOR.value) for each in sizes]

    def human_play(self, context: Context) -> HumanPlayHost:
        assert self._spy_game
        return self._spy_game.human_play(context)
