"""Attention over a prefix tree by plain matrix products, a tile of queries at a time.

It serves a CPU, whose fused kernel multiplies in fp32 at under half the speed of bf16, and a GPU
wherever the flash kernel cannot.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from spyrl_trainer.model.attention import Scoring, additive

_GPU_TILE = 512


@dataclass(frozen=True)
class Tile:
    """A run of queries, and the keys that any of them sees."""

    queries: slice
    keys: Tensor | slice
    mask: Tensor
    """It is added to the scores of the last keys. Every query sees the keys before those."""


class Tiles:
    """The tiles of one pass over a tree, which serve every layer that has this window."""

    def __init__(
        self,
        subtree_end: Tensor,
        depths: Tensor,
        places: Tensor,
        window: int | None,
        dtype: torch.dtype,
    ) -> None:
        """The first two are of every token, and `places` says which tokens are the queries."""
        runs = _runs(depths[places].clamp(max=window or len(depths)).tolist(), places.device)
        self._tiles = [_tile(subtree_end, depths, places, run, window, dtype) for run in runs]

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        """Attend, from (1, heads, tokens, width) inputs to a (1, tokens, heads, width) result."""
        _, heads, tokens, width = query.shape
        grouped = query[0].unflatten(0, (key.size(1), -1)).transpose(1, 2).contiguous()
        inputs = grouped * scoring.scale, key[0].contiguous(), value[0].contiguous(), scoring.sinks
        result: Tensor = _Products.apply(self._tiles, scoring, *inputs)
        return result.transpose(0, 1).reshape(1, tokens, heads, width)


def _runs(depths: list[int], device: torch.device) -> Iterator[slice]:
    """On a CPU, a tile has so few queries that their scores stay in its cache."""
    start = 0
    while start < len(depths):
        size = _GPU_TILE if device.type == "cuda" else 128 if depths[start] < 1500 else 64
        yield slice(start, min(len(depths), start + size))
        start += size


def _tile(
    subtree_end: Tensor,
    depths: Tensor,
    places: Tensor,
    run: slice,
    window: int | None,
    dtype: torch.dtype,
) -> Tile:
    queries = places[run, None]
    start, stop = int(queries[0]), int(queries[-1]) + 1
    too_far = depths[queries] - (window or len(depths))
    keys = ((subtree_end[:stop] > start) & (depths[:stop] > too_far.min())).nonzero().squeeze(1)
    everyones = (keys < start) & (subtree_end[keys] >= stop) & (depths[keys] > too_far.max())
    last = keys[int((~everyones).nonzero()[0]) :]
    visible = (last <= queries) & (queries < subtree_end[last]) & (depths[last] > too_far)
    first = int(keys[0])
    return Tile(
        run, slice(first, stop) if len(keys) == stop - first else keys, additive(visible, dtype)
    )


class _Products(torch.autograd.Function):
    """Queries are (key head, token, head in its group, width). No tile's weights are kept."""

    @staticmethod
    def forward(
        ctx: Any,
        tiles: Sequence[Tile],
        scoring: Scoring,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        sinks: Tensor | None,
    ) -> Tensor:
        ctx.tiles, ctx.scoring = tiles, scoring
        ctx.save_for_backward(query, key, value, None if sinks is None else sinks.clone())
        result = torch.empty_like(query)
        for tile in tiles:
            scores = scoring.capped(_rows(query, tile) @ _take(key, tile.keys).mT)
            weights = scoring.weights(_masked(scores, tile))
            _rows(result, tile).copy_(weights @ _take(value, tile.keys))
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, sinks = ctx.saved_tensors
        scoring = replace(ctx.scoring, sinks=sinks)
        gradient, of_query = gradient.contiguous(), torch.empty_like(query)
        of_key, of_value = torch.zeros(2, *key.shape, device=key.device)
        of_sinks = torch.zeros(query.size(0), query.size(2), device=key.device)
        for tile in ctx.tiles:
            queries, keys, above = _rows(query, tile), _take(key, tile.keys), _rows(gradient, tile)
            scores = scoring.capped(queries @ keys.mT)
            slope = None if scoring.cap is None else 1 - (scores / scoring.cap) ** 2
            weights = scoring.weights(_masked(scores, tile)).contiguous()
            of_weights = above @ _take(value, tile.keys).mT
            of_scores = torch.ops.aten._softmax_backward_data(of_weights, weights, -1, query.dtype)
            if sinks is not None:  # the gradients of one softmax's scores add up to zero
                of_sinks -= of_scores.unflatten(1, (-1, query.size(2))).float().sum((1, 3))
            if slope is not None:
                of_scores *= slope
            _rows(of_query, tile).copy_(of_scores @ keys)
            _add(of_key, tile.keys, (queries.mT @ of_scores).mT)
            _add(of_value, tile.keys, (above.mT @ weights).mT)
        last = None if sinks is None else of_sinks.flatten().to(sinks.dtype)
        return None, None, of_query, of_key.to(key.dtype), of_value.to(value.dtype), last


def _masked(scores: Tensor, tile: Tile) -> Tensor:
    tokens, masked = tile.mask.shape
    scores.unflatten(1, (tokens, -1))[..., -masked:] += tile.mask[:, None]
    return scores


def _rows(grouped: Tensor, tile: Tile) -> Tensor:
    return grouped[:, tile.queries].flatten(1, 2)


def _take(states: Tensor, keys: Tensor | slice) -> Tensor:
    return states[:, keys] if isinstance(keys, slice) else states.index_select(1, keys)


def _add(total: Tensor, keys: Tensor | slice, part: Tensor) -> None:
    if isinstance(keys, slice):
        total[:, keys] += part
    else:
        total.index_add_(1, keys, part.to(total.dtype, memory_format=torch.contiguous_format))
