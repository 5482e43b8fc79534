"""One forward pass over a prefix tree, in which each token attends to its ancestors."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface, PreTrainedConfig

from spyrl_server.prefixes import Tokens, fold
from spyrl_trainer.model.attention import Tile, by_products, fused

ATTENTION = "spyrl"

# In these, attention alone mixes tokens, and the logits are a plain product with the output head.
EXACT_MODELS = frozenset({"llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3"})
_LONG_BRANCH = 256

_Run: TypeAlias = tuple[int, int, bool]
"""Where it starts and stops, and whether it is one chain of tokens."""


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


class Tree:
    """Sequences laid out depth first, so a token's descendants are the run right after it."""

    def __init__(
        self, sequences: Iterable[Tokens], device: torch.device, dtype: torch.dtype, *, fuse: bool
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

        self._attention = fused if fuse else by_products
        lengths = [len(branch.rest) for branch in branches.values()]
        ends = torch.from_numpy(subtree_end).to(device)
        runs = _long_runs(lengths) if fuse else _cached_runs(depth)
        self._tiles = [_tile(ends, *run, dtype) for run in runs]

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        return self._attention(self._tiles, query, key, value, scale)


def additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """A boolean mask as attention wants it, converted once instead of in every layer."""
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


def _long_runs(lengths: Sequence[int]) -> Iterator[_Run]:
    """For a GPU: a long branch by itself, and short ones together, to keep the calls few."""
    start = stop = 0
    for length in lengths:
        if length >= _LONG_BRANCH or stop - start >= 4 * _LONG_BRANCH:
            if start < stop:
                yield start, stop, False
            start = stop
        stop += length
        if length >= _LONG_BRANCH:
            yield start, stop, True
            start = stop
    if start < stop:
        yield start, stop, False


def _cached_runs(depth: np.ndarray) -> Iterator[_Run]:
    """For a CPU: so few queries that their scores stay in its cache."""
    start = 0
    while start < len(depth):
        stop = min(len(depth), start + (128 if depth[start] < 1500 else 64))
        yield start, stop, False
        start = stop


def _tile(subtree_end: Tensor, start: int, stop: int, chain: bool, dtype: torch.dtype) -> Tile:
    keys = (subtree_end[:stop] > start).nonzero().squeeze(1)
    mask = None
    if not chain:
        queries = torch.arange(start, stop, device=keys.device)[:, None]
        last = keys[(keys >= start) | (subtree_end[keys] < stop)]  # the rest are everyone's
        mask = additive((last <= queries) & (queries < subtree_end[last]), dtype)
    return Tile(slice(start, stop), slice(stop) if len(keys) == stop else keys, len(keys), mask)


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
