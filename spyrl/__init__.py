"""SpyRL's Python API. docs/python.md is its manual, and docs/methods.md shows how to write a game.

Each name is imported when it is first used, so importing this package takes no time.
"""

lazy from spyrl_server.config.settings import Settings
lazy from spyrl_server.episode.advantages import (
    alternating,
    compared_within_games,
    group_advantages,
    moved_baseline,
)
lazy from spyrl_server.episode.lengths import Longest
lazy from spyrl_server.episode.outline import Curve
lazy from spyrl_server.episode.roles import Role
lazy from spyrl_server.episode.rollout import Rollout, Sample
lazy from spyrl_server.episode.training_items import Experience, experiences_of
lazy from spyrl_server.episode.turns import Case, Problem, Prompt, Turn
lazy from spyrl_server.errors import EpisodeError, StoppedError, UserError
lazy from spyrl_server.play.agents import Agent, Agents
lazy from spyrl_server.play.method import Batch, Method
lazy from spyrl_server.sampling.prompts import Prompter
lazy from spyrl_server.text import quoted
lazy from spyrl_trainer.launch.comparing import compare
lazy from spyrl_trainer.launch.evaluating import evaluate
lazy from spyrl_trainer.launch.exporting import export
lazy from spyrl_trainer.launch.generating import generate
lazy from spyrl_trainer.launch.probing import probe
lazy from spyrl_trainer.launch.programs import run
lazy from spyrl_trainer.launch.reading import Run
lazy from spyrl_trainer.launch.reading import open_run as open

__all__ = [
    "Agent",
    "Agents",
    "Batch",
    "Case",
    "Curve",
    "EpisodeError",
    "Experience",
    "Longest",
    "Method",
    "Problem",
    "Prompt",
    "Prompter",
    "Role",
    "Rollout",
    "Run",
    "Sample",
    "Settings",
    "StoppedError",
    "Turn",
    "UserError",
    "alternating",
    "compare",
    "compared_within_games",
    "evaluate",
    "experiences_of",
    "export",
    "generate",
    "group_advantages",
    "moved_baseline",
    "open",
    "probe",
    "quoted",
    "run",
]
