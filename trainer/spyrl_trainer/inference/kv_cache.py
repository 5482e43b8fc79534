"""The keys and values of a batch that is being sampled, stored once for all of a game's rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import mode

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from spyrl_server.episode.prefixes import folded_size
from spyrl_server.sampling.sampler import TokenPrompt
from spyrl_trainer.model.attention import Recurrence, Scoring, State, additive
from spyrl_trainer.model.policy_model import PolicyModel
from spyrl_trainer.model.prefix_cache import Prefix, PrefixCache
from spyrl_trainer.model.tree import Tree

_STEPS_OF_ROOM = 32


def cache_size(prompts: Sequence[TokenPrompt]) -> int:
    """The tokens whose keys and values one game's rows can come to hold."""
    longest = max(prompt.max_tokens for prompt in prompts)
    return folded_size(prompt.tokens for prompt in prompts) + len(prompts) * longest


class KeyValueCache:
    """Each layer is (key or value, game, head, column, width). Rows count on from game to game.

    A game's columns are its folded prompts, then one for each of its rows at each step. A mask says
    which columns a row sees, so all rows of a game read the document in one matrix product.
    The mask grows a few steps ahead of the columns in use. A GPU's layers have all their columns
    from the start, and attention reads a slice of them. A CPU would copy that slice at every step,
    so its layers grow with the mask.
    """

    def __init__(self, policy_model: PolicyModel, games: Sequence[Sequence[TokenPrompt]]) -> None:
        self._policy_model = policy_model
        self._games = [[prompt.tokens for prompt in game] for game in games]
        self._sizes = [folded_size(game) for game in self._games]
        self._places = dict(
            enumerate((g, r) for g, game in enumerate(games) for r in range(len(game)))
        )
        self._rows, self._used = max(map(len, games)), max(self._sizes)
        steps = max(prompt.max_tokens for game in games for prompt in game) - 1
        self._room = self._rows * min(steps, _STEPS_OF_ROOM)
        on_gpu = policy_model.device.type == "cuda"
        self._columns = self._used + (self._rows * steps if on_gpu else self._room)
        self._own_columns = self._as_mask(np.eye(self._rows, dtype=bool))
        self._positions = np.zeros((len(games), self._used + self._rows * steps), dtype=np.int64)
        """Where in its sequence the token of each column is."""
        for g, game in enumerate(self._games):
            lengths = np.resize([len(prompt) for prompt in game], self._rows)
            self._positions[g, self._used :] = (np.arange(steps)[:, None] + lengths).ravel()
        self._layers: dict[int, Tensor] = {}
        self._states: dict[int, State] = {}
        """For each layer of linear attention, the states of the rows in `_live`."""
        self._live = list(self._places)
        self._masks: dict[tuple[int | None, int], Tensor] = {}
        self._commonest: list[Prefix] = []

    def prefill(self, prefix_cache: PrefixCache) -> Tensor:
        """The last state of each row's prompt. Each game leaves its commonest prompt to recall."""
        visible = np.zeros((len(self._games), self._rows, self._used + self._room), dtype=bool)
        hidden = [self._prefill(part, visible[part], prefix_cache) for part in self._parts()]
        self._mask = self._as_mask(visible)[:, None]
        if not self._states:  # a state holds for one place only, so no later prompt could use it
            prefix_cache.keep(self._commonest)
        return torch.cat(hidden)

    def advance(self, rows: Sequence[int]) -> None:
        """Make room for one more token of each of these rows, and let go of finished games."""
        live = sorted({self._places[row][0] for row in rows})
        if len(live) <= len(self._mask) * 2 // 3:
            renumbered = {old: new for new, old in enumerate(live)}
            self._places = {
                row: (renumbered[self._places[row][0]], self._places[row][1]) for row in rows
            }
            self._mask, self._positions = self._mask[live], self._positions[live]
            for layer, stored in self._layers.items():
                self._layers[layer] = stored[:, live]
        if self._states and len(rows) < len(self._live):
            kept = np.searchsorted(self._live, rows).tolist()
            self._states = {n: (a[kept], b[kept]) for n, (a, b) in self._states.items()}
        self._live, self._masks = list(rows), {}
        if self._used == self._mask.size(-1):
            self._grow()
        cells = [game * self._rows + place for game, place in map(self._places.__getitem__, rows)]
        self._cells = torch.tensor(cells, device=self._policy_model.device)
        self._newest = slice(self._used, self._used + self._rows)
        self._mask[..., self._newest] = self._own_columns
        self._used += self._rows

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring
    ) -> Tensor:
        keys, values = self._layers[layer][:, :, :, : self._mask.size(-1)]
        games, heads, _, width = keys.shape
        keys[:, :, self._newest] = self._grid(key).transpose(1, 2)
        values[:, :, self._newest] = self._grid(value).transpose(1, 2)
        # The query heads that share a key head become more rows of it.
        queries = self._grid(query).view(games, self._rows, heads, -1, width).transpose(1, 2)
        mask = self._mask_for(scoring.window, queries.size(3))
        result = _attend(queries.flatten(2, 3), keys, values, mask, scoring)
        by_cell: Tensor = (
            result.reshape(queries.shape).transpose(1, 2).reshape(games * self._rows, -1, width)
        )
        return by_cell.index_select(0, self._cells)[None]

    def recur(self, layer: int, hidden: Tensor, recurrence: Recurrence) -> Tensor:
        result, self._states[layer] = recurrence(hidden.transpose(0, 1), self._states[layer])
        return result.transpose(0, 1)

    def _mask_for(self, window: int | None, group: int) -> Tensor:
        """This step's mask within a window, with a row for each head of a group."""
        if (window, group) not in self._masks:
            mask = self._mask
            if window:
                too_far = self._positions[:, self._newest, None] - window
                mask = (
                    mask
                    + self._as_mask(self._positions[:, None, : mask.size(-1)] > too_far)[:, None]
                )
            self._masks[window, group] = mask.repeat_interleave(group, -2)
        return self._masks[window, group]

    def _grow(self) -> None:
        if self._used == self._columns:
            self._columns += self._room
            for layer, stored in self._layers.items():
                self._layers[layer] = pad(stored, (0, 0, 0, self._room))
        room = min(self._room, self._columns - self._used)
        self._mask = pad(self._mask, (0, room), value=-torch.inf)

    def _parts(self) -> Iterator[slice]:
        """Runs of games that fill one pass."""
        start = 0
        for number in range(1, len(self._sizes)):
            if sum(self._sizes[start : number + 1]) > self._policy_model.fill:
                yield slice(start, number)
                start = number
        yield slice(start, None)

    def _prefill(self, part: slice, visible: np.ndarray, prefix_cache: PrefixCache) -> Tensor:
        games = self._games[part]
        prompts = [prompt for game in games for prompt in game]
        tree = self._policy_model.tree(prompts, prefix_cache.take(prompts))
        places = np.zeros((len(games), self._used), dtype=np.int64)
        for g, game in enumerate(games):
            own = np.unique(np.concatenate([tree.paths[prompt] for prompt in game]))
            places[g, : len(own)] = own
            for r, prompt in enumerate(game):
                columns = np.searchsorted(own, tree.paths[prompt])
                visible[g, r, columns] = True
                self._positions[part][g, columns] = np.arange(len(prompt))
        sources = torch.from_numpy(places).to(self._policy_model.device)
        commonest = [Prefix(mode(game), {}) for game in games]

        def keep_keys(layer: int, both: Tensor) -> None:
            for prefix in commonest:
                prefix.layers[layer] = both[:, :, tree.paths[prefix.sequence]]
            if layer not in self._layers:
                shape = len(self._games), both.size(1), self._columns, both.size(-1)
                self._layers[layer] = both.new_zeros(2, *shape)
            self._layers[layer][:, part, :, : self._used] = both[:, :, sources].transpose(1, 2)

        def keep_states(layer: int, ends: Mapping[int, State]) -> None:
            earlier = [self._states[layer]] if layer in self._states else []
            inputs, memories = zip(
                *earlier, *(ends[tree.paths[p][-1]] for p in prompts), strict=True
            )
            self._states[layer] = torch.cat(inputs), torch.cat(memories)

        mixer = _Prefill(tree, keep_keys, keep_states)
        hidden = self._policy_model.hidden(tree.tokens, tree.positions, mixer)
        self._commonest += commonest
        return hidden[tree.rows((prompt, 1) for prompt in prompts)]

    def _grid(self, states: Tensor) -> Tensor:
        """The live rows' states as (game, row, head, width), with zeros for the others."""
        grid = states.new_zeros(len(self._mask) * self._rows, states.size(1), states.size(3))
        grid.index_copy_(0, self._cells, states[0].transpose(0, 1))
        return grid.view(-1, self._rows, *grid.shape[1:])

    def _as_mask(self, visible: np.ndarray) -> Tensor:
        on_device = torch.from_numpy(visible).to(self._policy_model.device)
        return additive(on_device, self._policy_model.dtype)


@dataclass(frozen=True)
class _Prefill:
    """A pass over the prompts' tree, which hands on what each layer needs for the next token."""

    tree: Tree
    keep_keys: Callable[[int, Tensor], None]
    keep_states: Callable[[int, Mapping[int, State]], None]

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring
    ) -> Tensor:
        key, value = self.tree.completed(layer, key, value)
        self.keep_keys(layer, torch.cat([key, value]))
        return self.tree.attend_to_all(query, key, value, scoring)

    def recur(self, layer: int, hidden: Tensor, recurrence: Recurrence) -> Tensor:
        result, ends = self.tree.recur_to_ends(hidden, recurrence)
        self.keep_states(layer, ends)
        return result


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scoring: Scoring) -> Tensor:
    """A few queries against all keys. On a CPU, plain products are faster than the fused kernel."""
    if query.is_cuda and scoring.is_plain:
        return scaled_dot_product_attention(query, key, value, mask, scale=scoring.scale)
    return scoring.weights(scoring.capped((query * scoring.scale) @ key.mT).add_(mask)) @ value
