"""Cutting an update into optimizer steps, and a step into micro-batches by a token budget."""

import sys
from collections.abc import Iterator, Sequence
from itertools import groupby

from spyrl_server.episode.prefixes import folded_size
from spyrl_server.episode.training_items import TrainingItem

type MicroBatch = list[TrainingItem]


def split_evenly[T](items: Sequence[T], parts: int) -> list[Sequence[T]]:
    """At most `parts` runs, in order, none of them empty."""
    parts = min(parts, len(items))
    return [items[len(items) * n // parts : len(items) * (n + 1) // parts] for n in range(parts)]


def micro_batches(
    games: Sequence[Sequence[TrainingItem]], budget: int, ranks: int = 1, fill: int = sys.maxsize
) -> list[list[MicroBatch]]:
    """Each rank's micro-batches. A game stays whole if it fits, so its document is computed once.

    Games share a micro-batch up to `fill` tokens, if that is less than the budget.
    A budget of 0 gives one sample a micro-batch.
    """
    pieces = [(size_of(piece), piece) for game in games if game for piece in _pieces(game, budget)]
    loads = [0] * ranks
    batches: list[list[MicroBatch]] = [[] for _ in range(ranks)]
    room: list[list[int]] = [[] for _ in range(ranks)]
    for size, piece in sorted(pieces, key=lambda sized: -sized[0]):
        rank = loads.index(min(loads))
        loads[rank] += size
        fitting = next((n for n, left in enumerate(room[rank]) if size <= left), None)
        if fitting is None:
            batches[rank].append(list(piece))
            room[rank].append(min(budget, fill) - size)
        else:
            batches[rank][fitting] += piece
            room[rank][fitting] -= size
    return batches


def _pieces(items: Sequence[TrainingItem], budget: int) -> Iterator[Sequence[TrainingItem]]:
    """Halve until each piece fits, or is one sample. Samples of the same sequences are one."""
    if size_of(items) > budget:
        samples = [list(same) for _, same in groupby(items, lambda each: each.sequences)]
        if len(samples) > 1:
            for half in split_evenly(samples, 2):
                yield from _pieces([item for same in half for item in same], budget)
            return
    yield items


def size_of(items: Sequence[TrainingItem]) -> int:
    return folded_size(sequence for item in items for sequence in item.sequences)
