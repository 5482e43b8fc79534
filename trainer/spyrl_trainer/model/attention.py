"""Where a pass of ours takes over from transformers: the layers in which tokens see each other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import AttentionInterface

ATTENTION = "spyrl"

type State = tuple[Tensor, Tensor]
"""What linear attention carries along each row: its convolution's last inputs, and its memory."""
type Recurrence = Callable[[Tensor, State | None], tuple[Tensor, State]]
"""One layer of linear attention. It reads (rows, tokens, width) inputs, going on from a state."""


@dataclass(frozen=True)
class Scoring:
    """How one layer turns the products of queries and keys into weights."""

    scale: float
    window: int | None = None
    """A token sees only so many tokens, counting itself."""
    cap: float | None = None
    """Scores are squashed to within this of zero, as in Gemma 2."""
    sinks: Tensor | None = None
    """For each head, a score that takes weight and gives nothing, as in gpt-oss."""

    @property
    def is_plain(self) -> bool:
        """Whether torch's fused kernels can compute it."""
        return self.cap is None and self.sinks is None

    def capped(self, scores: Tensor) -> Tensor:
        return scores if self.cap is None else (scores / self.cap).tanh_().mul_(self.cap)

    def weights(self, scores: Tensor) -> Tensor:
        """The softmax of masked (..., key head, token and head in its group, key) scores."""
        if self.sinks is None:
            return scores.softmax(-1)
        by_group = self.sinks.view(scores.size(-3), -1)
        sinks = by_group.repeat(1, scores.size(-2) // by_group.size(1)).expand(scores.shape[:-1])
        return torch.cat([scores, sinks[..., None]], -1).softmax(-1)[..., :-1]


class Mixer(Protocol):
    """Decides which tokens of one packed row see which."""

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring
    ) -> Tensor:
        """Attend, from (1, heads, tokens, width) inputs to a (1, tokens, heads, width) result."""

    def recur(self, layer: int, hidden: Tensor, recurrence: Recurrence) -> Tensor:
        """Run a layer of linear attention, from (1, tokens, width) inputs to the same shape."""


def additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """A boolean mask as attention wants it, converted once instead of in every layer."""
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: None = None,
    *,
    mixer: Mixer,
    scaling: float,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **_unused: object,
) -> tuple[Tensor, None]:
    scoring = Scoring(scaling, sliding_window, softcap, s_aux)
    return mixer.attend(module.layer_idx, query, key, value, scoring), None


AttentionInterface.register(ATTENTION, _attention)
