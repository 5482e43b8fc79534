"""One forward pass over a prefix tree, in which each token attends to its ancestors."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from spyrl_server.episode.prefixes import Tokens, fold
from spyrl_trainer.model.attention import Recurrence, Scoring, State
from spyrl_trainer.model.flash import Branches, suits_flash
from spyrl_trainer.model.prefix_cache import Prefix
from spyrl_trainer.model.tiles import Tiles


class Tree:
    """Sequences laid out depth first, so a token's descendants are the run right after it.

    The model is given a row for each token, but for those whose keys and values are `known`.
    """

    def __init__(
        self,
        sequences: Iterable[Tokens],
        known: Sequence[Prefix],
        device: torch.device,
        dtype: torch.dtype,
        *,
        flash: bool,
    ) -> None:
        branches = fold(sequences)
        tokens = np.concatenate([branch.rest for branch in branches.values()])
        depth, subtree_end = np.empty_like(tokens), np.empty_like(tokens)
        self.paths: dict[Tokens, np.ndarray] = {}
        """Where each sequence's tokens are."""
        path, size = tokens[:0], 0
        for sequence, branch in branches.items():
            start, size = size, size + len(branch.rest)
            path = self.paths[sequence] = np.concatenate(
                [path[: branch.shared], np.arange(start, size)]
            )
            depth[start:size] = np.arange(branch.shared, len(sequence))
            subtree_end[path] = size

        fresh = np.ones(size, dtype=bool)
        self._known = [(each, self.paths[each.sequence][: each.length]) for each in known]
        for _, places in self._known:
            fresh[places] = False
        fresh[[path[-1] for path in self.paths.values()]] = True
        self._rows = fresh.cumsum() - 1
        self.tokens, self.positions, self._fresh = (
            torch.from_numpy(row[fresh]).to(device)[None]
            for row in (tokens, depth, np.arange(size))
        )

        self._subtree_end, self._depth = subtree_end, depth
        self._dtype, self._flash = dtype, flash
        self._tiles: dict[int | None, Tiles] = {}

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring
    ) -> Tensor:
        return self.attend_to_all(query, *self.completed(layer, key, value), scoring)

    def attend_to_all(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        """It takes the rows' queries, and the whole tree's keys and values."""
        if self._flash and suits_flash(query.size(-1), scoring):
            return self._branches(query, key, value, scoring)
        if scoring.window not in self._tiles:
            layout = (torch.from_numpy(a).to(key.device) for a in (self._subtree_end, self._depth))
            ends, depths = layout
            tiles = Tiles(ends, depths, self._fresh[0], scoring.window, self._dtype)
            self._tiles[scoring.window] = tiles
        return self._tiles[scoring.window](query, key, value, scoring)

    def recur(self, layer: int, hidden: Tensor, recurrence: Recurrence) -> Tensor:
        return self.recur_to_ends(hidden, recurrence)[0]

    def recur_to_ends(
        self, hidden: Tensor, recurrence: Recurrence
    ) -> tuple[Tensor, dict[int, State]]:
        """Each run of tokens goes on from the state in which its parent ended.

        It also gives the state after each run, by the place of the run's last token.
        """
        results, states = [], dict[int, State]()
        parts = hidden.split([stop - start for start, stop, _ in self._runs], 1)
        for (_, stop, parent), part in zip(self._runs, parts, strict=True):
            result, states[stop - 1] = recurrence(part, states.get(parent))
            results.append(result)
        return torch.cat(results, 1), states

    def rows(self, ends: Iterable[tuple[Tokens, int]]) -> Tensor:
        """Row indices of the last `count` tokens of each sequence."""
        places = np.concatenate([self.paths[sequence][-count:] for sequence, count in ends])
        return torch.from_numpy(self._rows[places])

    def completed(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The rows' keys and values, with the known ones in their places."""
        if not self._known:
            return key, value
        whole = key.new_empty(2, key.size(1), len(self._rows), key.size(3))
        for prefix, places in self._known:
            whole[:, :, places] = prefix.layers[layer]
        whole[:, :, self._fresh[0]] = torch.cat([key, value])
        return whole[:1], whole[1:]

    @cached_property
    def _branches(self) -> Branches:
        paths = list(self.paths.values())
        queries = np.diff([-1, *(self._rows[path[-1]] for path in paths)])
        return Branches(paths, queries.tolist(), self.tokens.device)

    @cached_property
    def _runs(self) -> list[tuple[int, int, int]]:
        """The start, the stop and the parent of each run of tokens at which nothing branches."""
        parents = np.full(len(self._depth), -1)
        for path in self.paths.values():
            parents[path[1:]] = path[:-1]
        jumps = np.flatnonzero(parents != np.arange(len(parents)) - 1)
        ends = (path[-1] + 1 for path in self.paths.values())
        cuts = sorted(map(int, {0, *jumps, *parents[jumps] + 1, *ends}))
        return [(start, stop, int(parents[start])) for start, stop in pairwise(cuts)]
