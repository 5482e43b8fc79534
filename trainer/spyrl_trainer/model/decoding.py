"""Sampling many games in one batch. A game's keys and values are stored once for all its rows."""

from collections.abc import Callable, Collection, Sequence
from random import Random
from statistics import mode

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, scaled_dot_product_attention
from transformers import GenerationConfig, LogitsProcessorList

from spyrl_server.players import Prompt
from spyrl_server.prefixes import folded_size
from spyrl_server.rollout import Reply
from spyrl_trainer.model.network import Network
from spyrl_trainer.model.recall import Prefix, Recall
from spyrl_trainer.model.tree import Tree, additive


class Row:
    """A reply in the making. Its own random stream keeps it apart from the rest of the batch."""

    def __init__(self, prompt: Prompt, end_tokens: Collection[int]) -> None:
        self.prompt, self._end_tokens = prompt, end_tokens
        self.random = Random(prompt.seed)
        self.tokens: list[int] = []
        self.logprobs: list[float] = []

    @property
    def done(self) -> bool:
        return bool(self.tokens) and (
            self.tokens[-1] in self._end_tokens or len(self.tokens) == self.prompt.max_tokens
        )

    def reply(self, version: int) -> Reply:
        return Reply(self.prompt.tokens + tuple(self.tokens), tuple(self.logprobs), version)


def cache_size(prompts: Sequence[Prompt]) -> int:
    """The tokens whose keys and values one game's rows can come to hold."""
    longest = max(prompt.max_tokens for prompt in prompts)
    return folded_size(prompt.tokens for prompt in prompts) + len(prompts) * longest


def decode(
    network: Network,
    games: Sequence[Sequence[Row]],
    temperature: float,
    stop: Callable[[], bool],
    recall: Recall,
) -> None:
    """Complete every row, unless `stop` says to give up. Each game leaves its commonest prompt."""
    rows = [row for game in games for row in game]
    if network.why_rows:
        for row in rows:
            _decode_alone(network, row, temperature, stop)
        return
    prompts = [row.prompt.tokens for row in rows]
    tree = network.tree(prompts, recall.take(prompts))
    cache = _Cache(tree, games, network)
    hidden = network.hidden(tree.tokens, tree.positions, cache.prefill)
    hidden = hidden[tree.rows((prompt, 1) for prompt in prompts)]
    recall.keep(cache.commonest)
    while not stop():
        _sample(rows, linear(hidden, network.head.weight), temperature)
        rows = [row for row in rows if not row.done]
        if not rows:
            return
        cache.advance(rows)
        tokens = [row.tokens[-1] for row in rows]
        positions = [len(row.prompt.tokens) + len(row.tokens) - 1 for row in rows]
        inputs = torch.tensor([[tokens], [positions]], device=network.device)
        hidden = network.hidden(inputs[0], inputs[1], cache.step)


def _sample(rows: Sequence[Row], logits: Tensor, temperature: float) -> None:
    probabilities = (logits.float() / temperature).softmax(-1)
    cumulative = probabilities.cumsum(-1)
    draws = torch.tensor([[1 - row.random.random()] for row in rows], device=logits.device)
    tokens = torch.searchsorted(cumulative, draws * cumulative[:, -1:])
    logprobs = probabilities.gather(1, tokens).log()
    for row, [token], [logprob] in zip(rows, tokens.tolist(), logprobs.tolist(), strict=True):
        row.tokens.append(token)
        row.logprobs.append(logprob)


class _Cache:
    """Keys and values as (game, head, column, width).

    A game's columns are its folded prompts, then one for each of its rows at each step. A mask says
    which columns a row sees, so all rows of a game read the document in one matrix product.
    """

    def __init__(self, tree: Tree, games: Sequence[Sequence[Row]], network: Network) -> None:
        self._tree, self._device = tree, network.device
        self._places = {row: (g, r) for g, game in enumerate(games) for r, row in enumerate(game)}
        paths = [[tree.paths[row.prompt.tokens] for row in game] for game in games]
        columns = [np.unique(np.concatenate(each)) for each in paths]
        self._rows, self._used = max(map(len, games)), max(map(len, columns))
        steps = max(row.prompt.max_tokens for row in self._places) - 1

        sources = np.zeros((len(games), self._used), dtype=np.int64)
        visible = np.zeros((len(games), self._rows, self._used + steps * self._rows), dtype=bool)
        visible[:, :, self._used :] = np.tile(np.eye(self._rows, dtype=bool), steps)
        for g, (own, game) in enumerate(zip(columns, paths, strict=True)):
            sources[g, : len(own)] = own
            for r, path in enumerate(game):
                visible[g, r, np.searchsorted(own, path)] = True
        self._sources = torch.from_numpy(sources).to(self._device)
        config = network.model.config
        repeats = config.num_attention_heads // config.num_key_value_heads
        mask = additive(torch.from_numpy(visible).to(self._device), network.dtype)
        self._mask = mask.repeat_interleave(repeats, 1)[:, None]
        self._layers: list[Tensor] = []
        self.commonest = [Prefix(mode(row.prompt.tokens for row in game), []) for game in games]

    def prefill(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        key, value = self._tree.completed(layer, key, value)
        both = torch.cat([key, value])
        for prefix in self.commonest:
            prefix.layers.append(both[:, :, self._tree.paths[prefix.sequence]])
        states = both[:, :, self._sources].transpose(1, 2)
        stored = states.new_empty(*states.shape[:3], self._mask.size(-1), states.size(-1))
        stored[:, :, :, : self._used] = states
        self._layers.append(stored)
        return self._tree.attend(query, key, value, scale)

    def advance(self, rows: Sequence[Row]) -> None:
        """Make room for one more token of each of these rows, and let go of finished games."""
        live = sorted({self._places[row][0] for row in rows})
        if len(live) <= len(self._mask) * 2 // 3:
            renumbered = {old: new for new, old in enumerate(live)}
            self._places = {
                row: (renumbered[self._places[row][0]], self._places[row][1]) for row in rows
            }
            self._mask = self._mask[live]
            for layer, stored in enumerate(self._layers):
                self._layers[layer] = stored[:, live]
        cells = [game * self._rows + place for game, place in map(self._places.__getitem__, rows)]
        self._cells = torch.tensor(cells, device=self._device)
        self._used += self._rows

    def step(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        stored = self._layers[layer][:, :, :, : self._used]
        games, heads, width = stored.size(1), key.size(1), key.size(-1)
        stored[0, :, :, -self._rows :] = self._grid(key).transpose(1, 2)
        stored[1, :, :, -self._rows :] = self._grid(value).transpose(1, 2)
        # The query heads that share a key head become more rows of it.
        queries = self._grid(query).view(games, self._rows, heads, -1, width).transpose(1, 2)
        result = scaled_dot_product_attention(
            queries.flatten(2, 3), stored[0], stored[1], self._mask[..., : self._used], scale=scale
        )
        by_cell: Tensor = (
            result.reshape(queries.shape).transpose(1, 2).reshape(games * self._rows, -1, width)
        )
        return by_cell.index_select(0, self._cells)[None]

    def _grid(self, states: Tensor) -> Tensor:
        """The live rows' states as (game, row, head, width), with zeros for the others."""
        grid = states.new_zeros(len(self._mask) * self._rows, states.size(1), states.size(3))
        grid.index_copy_(0, self._cells, states[0].transpose(0, 1))
        return grid.view(-1, self._rows, *grid.shape[1:])


def _decode_alone(network: Network, row: Row, temperature: float, stop: Callable[[], bool]) -> None:
    """For any model: `generate` keeps the cache, and takes the token that we have drawn."""

    def choose(_ids: Tensor, logits: Tensor) -> Tensor:
        _sample([row], logits, temperature)
        return torch.zeros_like(logits).index_fill_(
            1, torch.tensor(row.tokens[-1:]).to(logits.device), 1
        )

    def finished(ids: Tensor, _scores: object, **_unused: object) -> Tensor:
        return torch.tensor([row.done or stop()], device=ids.device)

    base = network.model.get_base_model() if network.adapters[0] else network.model
    base.generation_config = GenerationConfig()  # the model's own may set top-k or a penalty
    prompt = torch.tensor([row.prompt.tokens], device=network.device)
    base.generate(
        input_ids=prompt,
        attention_mask=torch.ones_like(prompt),
        max_new_tokens=row.prompt.max_tokens,
        logits_processor=LogitsProcessorList([choose]),
        stopping_criteria=[finished],
    )
