"""Dealing: which document, which spy, which span."""

from collections.abc import Sequence
from random import Random

from spyrl_server.game.degrade import Degradation
from spyrl_server.game.types import Deal, Seat, Span


def stream(seed: int, *purpose: object) -> Random:
    """A random stream of its own for each purpose, so that no draw shifts another."""
    return Random(repr((seed, *purpose)))


def epoch_order(documents: Sequence[int], seed: int, epoch: int) -> list[int]:
    """Each document once, in the epoch's own order."""
    order = sorted(documents)
    stream(seed, "epoch", epoch).shuffle(order)
    return order


def deal(
    document: str, *, players: int, mask: float, degrade: Degradation, seed: int, game: int
) -> Deal:
    spy = stream(seed, "spy", game).randint(1, players)
    hidden = degrade(document, mask, stream(seed, "span", game)) if mask else Span(0, 0)
    return Deal(document, players, spy, hidden)


def turns(dealt: Deal, *, sequential: bool) -> list[list[Seat]]:
    """Who writes when. The seats of one turn write at the same time."""
    return [[seat] for seat in dealt.seats] if sequential else [list(dealt.seats)]
