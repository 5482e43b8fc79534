"""Folding token sequences into a prefix tree, so that what they share is there once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

type Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Branch:
    """A sequence, as the first `shared` tokens of the one before it, and then `rest`."""

    shared: int
    rest: Tokens


def fold(sequences: Iterable[Tokens]) -> dict[Tokens, Branch]:
    """Each distinct sequence's branch. Sorted order walks the prefix tree depth first."""
    branches = {}
    previous: Tokens = ()
    for sequence in sorted(set(sequences)):
        shared = common_length(previous, sequence)
        branches[sequence] = Branch(shared, sequence[shared:])
        previous = sequence
    return branches


def unfold(branches: Iterable[Branch]) -> Iterator[Tokens]:
    sequence: Tokens = ()
    for branch in branches:
        sequence = sequence[: branch.shared] + branch.rest
        yield sequence


def folded_size(sequences: Iterable[Tokens]) -> int:
    return sum(len(branch.rest) for branch in fold(sequences).values())


def common_length(first: Tokens, second: Tokens) -> int:
    # Bisection over slices compares in C, where a loop over tokens would do it in Python.
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low
