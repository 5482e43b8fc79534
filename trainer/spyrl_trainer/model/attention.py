"""Attention: by the fused kernel on a GPU, and by plain products on a CPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import pad, scaled_dot_product_attention


@dataclass(frozen=True)
class Tile:
    """A run of queries, and the keys that any of them sees."""

    queries: slice
    keys: Tensor | slice
    count: int
    """Of the keys."""
    mask: Tensor | None
    """Added to the last keys' scores; all queries see the others. None is a chain of tokens."""

    @cached_property
    def bias(self) -> Tensor:
        if self.mask is None:  # the flash kernel takes this one, and skips what it hides
            return causal_lower_right(self.queries.stop - self.queries.start, self.count)
        return pad(self.mask, (self.count - self.mask.size(1), 0))


def additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """A boolean mask as attention wants it, converted once instead of in every layer."""
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


def dense(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float, *, fuse: bool
) -> Tensor:
    """A few queries against all keys, as in sampling."""
    if fuse:
        return scaled_dot_product_attention(query, key, value, mask, scale=scale)
    return ((query * scale) @ key.mT).add_(mask).softmax(-1) @ value


def fused(tiles: Sequence[Tile], query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """Over a tree, from (1, heads, tokens, width) to (1, tokens, heads, width)."""
    sizes, parts = [tile.queries.stop - tile.queries.start for tile in tiles], []
    for queries, tile in zip(query.split(sizes, 2), tiles, strict=True):
        seen = [_take(each[0], tile.keys)[None] for each in (key, value)]
        grouped = tile.mask is None and query.dtype is not torch.float32
        if not grouped:  # only the flash kernel lets query heads share a key head
            seen = [each.repeat_interleave(query.size(1) // key.size(1), 1) for each in seen]
        result = scaled_dot_product_attention(
            queries, seen[0], seen[1], tile.bias, scale=scale, enable_gqa=grouped
        )
        parts.append(result.transpose(1, 2))
    return torch.cat(parts, 1)


def by_products(
    tiles: Sequence[Tile], query: Tensor, key: Tensor, value: Tensor, scale: float
) -> Tensor:
    """The same. The CPU's fused kernel multiplies in fp32, at under half the speed of bf16."""
    _, heads, tokens, width = query.shape
    grouped = query[0].unflatten(0, (key.size(1), -1)).transpose(1, 2).contiguous() * scale
    keys, values = key[0].contiguous(), value[0].contiguous()
    result: Tensor = _Products.apply(tiles, grouped, keys, values)  # type: ignore[no-untyped-call]
    return result.transpose(0, 1).reshape(1, tokens, heads, width)


class _Products(torch.autograd.Function):
    """Queries are (key head, token, head in its group, width). No tile's weights are kept."""

    @staticmethod
    def forward(
        ctx: Any, tiles: Sequence[Tile], query: Tensor, key: Tensor, value: Tensor
    ) -> Tensor:
        ctx.tiles = tiles
        ctx.save_for_backward(query, key, value)
        result = torch.empty_like(query)
        for tile in tiles:
            weights = _weights(tile, _rows(query, tile), _take(key, tile.keys))
            _rows(result, tile).copy_(weights @ _take(value, tile.keys))
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor, Tensor]:
        query, key, value = ctx.saved_tensors
        gradient, of_query = gradient.contiguous(), torch.empty_like(query)
        of_key, of_value = torch.zeros(2, *key.shape)
        for tile in ctx.tiles:
            queries, keys, above = _rows(query, tile), _take(key, tile.keys), _rows(gradient, tile)
            weights = _weights(tile, queries, keys)
            of_weights = above @ _take(value, tile.keys).mT
            of_scores = torch.ops.aten._softmax_backward_data(of_weights, weights, -1, query.dtype)
            _rows(of_query, tile).copy_(of_scores @ keys)
            _add(of_key, tile.keys, (queries.mT @ of_scores).mT)
            _add(of_value, tile.keys, (above.mT @ weights).mT)
        return None, of_query, of_key.to(key.dtype), of_value.to(value.dtype)


def _weights(tile: Tile, queries: Tensor, keys: Tensor) -> Tensor:
    assert tile.mask is not None
    scores, (tokens, masked) = queries @ keys.mT, tile.mask.shape
    scores.unflatten(1, (tokens, -1))[..., -masked:] += tile.mask[:, None]
    return scores.softmax(-1)


def _rows(grouped: Tensor, tile: Tile) -> Tensor:
    return grouped[:, tile.queries].flatten(1, 2)


def _take(states: Tensor, keys: Tensor | slice) -> Tensor:
    return states[:, keys] if isinstance(keys, slice) else states.index_select(1, keys)


def _add(total: Tensor, keys: Tensor | slice, part: Tensor) -> None:
    if isinstance(keys, slice):
        total[:, keys] += part
    else:
        total.index_add_(1, keys, part.to(total.dtype, memory_format=torch.contiguous_format))
