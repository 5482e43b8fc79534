"""One forward pass over a prefix tree, in which each token attends to its ancestors."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedConfig

from spyrl_server.prefixes import Tokens, fold

ATTENTION = "spyrl"

# In these, attention alone mixes tokens, and the logits are a plain product with the output head.
EXACT_MODELS = frozenset({"llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3"})


class Attend(Protocol):
    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        """From (1, heads, tokens, width) inputs to a (1, tokens, heads, width) result."""


def why_not_a_tree(config: PreTrainedConfig) -> str | None:
    """What keeps the tree from serving this model exactly, if anything does."""
    if config.model_type not in EXACT_MODELS:
        return f"its {config.model_type} layers are not known to be exact in a tree"
    kinds = getattr(config, "layer_types", None)
    if "sliding_attention" in kinds if kinds else getattr(config, "sliding_window", None):
        return "it has sliding-window attention"
    if config.rope_parameters.get("rope_type") in ("dynamic", "longrope"):
        return "its position encoding depends on the length of the sequence"
    return None


@dataclass(frozen=True)
class _Tile:
    """A run of queries, and the keys that any of them sees."""

    keys: Tensor | slice
    mask: Tensor | None
    """Added to the scores. None where the tile is plain causal attention."""


class Tree:
    """Sequences laid out depth first, so a token's descendants are the run right after it."""

    def __init__(
        self, sequences: Iterable[Tokens], device: torch.device, dtype: torch.dtype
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
        self.tokens, self.positions = (
            torch.from_numpy(row).to(device)[None] for row in (tokens, depth)
        )

        trunk = int((depth == np.arange(size)).sum())
        width = 1024 if device.type == "cuda" else 192
        edges = [0, *range(trunk, size, width), size]
        ends = torch.from_numpy(subtree_end).to(device)
        self._sizes = np.diff(edges).tolist()
        self._tiles = [_Tile(slice(trunk), None)]
        self._tiles += [_tile(ends, start, stop, dtype) for start, stop in pairwise(edges[1:])]

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        if query.is_cuda:  # its fused kernel for masks wants a key head for each query head
            repeats = query.size(1) // key.size(1)
            key, value = key.repeat_interleave(repeats, 1), value.repeat_interleave(repeats, 1)
        parts = [
            scaled_dot_product_attention(
                queries,
                _take(key, tile.keys),
                _take(value, tile.keys),
                attn_mask=tile.mask,
                is_causal=tile.mask is None,
                scale=scale,
                enable_gqa=not query.is_cuda,
            ).transpose(1, 2)
            for queries, tile in zip(query.split(self._sizes, 2), self._tiles, strict=True)
        ]
        return torch.cat(parts, 1)


def additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """A boolean mask as attention wants it, converted once instead of in every layer."""
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


def _tile(subtree_end: Tensor, start: int, stop: int, dtype: torch.dtype) -> _Tile:
    keys = (subtree_end[:stop] > start).nonzero().squeeze(1)
    queries = torch.arange(start, stop, device=keys.device)[:, None]
    return _Tile(keys, additive((keys <= queries) & (queries < subtree_end[keys]), dtype))


def _take(states: Tensor, keys: Tensor | slice) -> Tensor:
    if isinstance(keys, slice):
        return states[:, :, keys]
    # In memory a token's heads lie together, so this copies whole rows.
    return states.transpose(1, 2).index_select(1, keys).transpose(1, 2)


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: None,
    *,
    attend: Attend,
    scaling: float,
    **_unused: object,
) -> tuple[Tensor, None]:
    return attend(module.layer_idx, query, key, value, scaling), None


AttentionInterface.register(ATTENTION, _attention)
