"""Cutting an update into optimizer steps, and a step into micro-batches by a token budget."""

import sys
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TypeAlias, TypeVar

from spyrl_server.prefixes import folded_size
from spyrl_server.rollout import Verdict
from spyrl_trainer.advantages import Example

T = TypeVar("T")
MicroBatch: TypeAlias = list[Example]


def split_evenly(items: Sequence[T], parts: int) -> list[Sequence[T]]:
    """At most `parts` runs, in order, none of them empty."""
    parts = min(parts, len(items))
    return [items[len(items) * n // parts : len(items) * (n + 1) // parts] for n in range(parts)]


def micro_batches(
    games: Sequence[Sequence[Example]], budget: int, ranks: int = 1, fill: int = sys.maxsize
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


def _pieces(examples: Sequence[Example], budget: int) -> Iterator[Sequence[Example]]:
    """Halve until each piece fits, or is one sample. Scored votes on the same prompts are one."""
    if size_of(examples) > budget:
        samples = [list(same) for _, same in groupby(examples, _scored_prompts)]
        if len(samples) > 1:
            for half in split_evenly(samples, 2):
                yield from _pieces([example for same in half for example in same], budget)
            return
    yield examples


def _scored_prompts(example: Example) -> object:
    first = example.actions[0] if example.actions else None
    return first.sequences if isinstance(first, Verdict) else id(example)


def size_of(examples: Sequence[Example]) -> int:
    parts = (part for example in examples for part in (*example.actions, *example.lineups))
    return folded_size(sequence for part in parts for sequence in part.sequences)
