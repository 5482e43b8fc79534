"""Clues over several rounds. A seat's output then has a line for each, and one reward for all."""

from collections.abc import Sequence

from spyrl_server.episode.turns import Turn


def as_clue(text: str) -> str:
    """The text on one line."""
    return " ".join(text.split())


def joined(rounds: Sequence[Turn]) -> Turn:
    """One seat's turns as one."""
    if len(rounds) == 1:
        return rounds[0]
    return Turn(
        rounds[0].role,
        "\n".join(as_clue(each.text) for each in rounds),
        "\n\n".join(each.thoughts for each in rounds if each.thoughts),
        ran_out=any(each.ran_out for each in rounds),
        actions=tuple(action for each in rounds for action in each.actions),
    )
