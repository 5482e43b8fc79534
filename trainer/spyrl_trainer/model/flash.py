"""Attention over a prefix tree on a GPU, as one call of the variable-length flash kernel."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from spyrl_trainer.model.attention import Scoring

kernel = torch.ops.aten._flash_attention_forward
"""What torch's `varlen_attn` calls, without that wrapper's cost in Python at every layer."""


def has_flash(device: torch.device, dtype: torch.dtype) -> bool:
    """The kernel needs an Ampere GPU or a later one, and bf16."""
    return (
        device.type == "cuda"
        and torch.cuda.get_device_capability(device) >= (8, 0)
        and dtype is torch.bfloat16
    )


def suits_flash(head_width: int, scoring: Scoring) -> bool:
    return head_width % 8 == 0 and head_width <= 256 and scoring.is_plain


class Branches:
    """Each branch is one sequence to the kernel: its own queries, and the keys of its whole path.

    A branch's queries are the last tokens of its path, which is where the kernel's causal mask
    expects them.
    """

    def __init__(
        self, paths: Sequence[np.ndarray], queries: Sequence[int], device: torch.device
    ) -> None:
        keys = [len(path) for path in paths]
        self._places = torch.from_numpy(np.concatenate(paths)).to(device)
        self._starts = [
            torch.tensor(np.cumsum([0, *counts]), dtype=torch.int32, device=device)
            for counts in (queries, keys)
        ]
        self._longest = max(queries), max(keys)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        """Attend, from (1, heads, tokens, width) inputs to a (1, tokens, heads, width) result."""
        query, key, value = (each[0].transpose(0, 1) for each in (query, key, value))
        if len(self._places) > len(key):  # some tokens are on several paths
            key, value = (each.index_select(0, self._places) for each in (key, value))
        options: dict[str, float] = {"scale": scoring.scale}
        if scoring.window:
            options |= {"window_size_left": scoring.window - 1, "window_size_right": 0}
        result: Tensor = kernel(
            query, key, value, *self._starts, *self._longest, 0.0, True, False, **options
        )[0]
        return result[None]
