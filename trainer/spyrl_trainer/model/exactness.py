"""Whether the tree serves a model exactly, as found by a trial and not by its family's name."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only
from transformers import PreTrainedConfig

from spyrl_server.errors import first_line
from spyrl_trainer.model.attention import Mixer, Recurrence, Scoring

SEQUENCES = ((*range(20, 28), 40, 41, 42), (*range(20, 28), 50, 51, 52), (20, 21, 60, 61))
"""They branch twice, so a token that sees another branch or loses its position shows."""
_TOLERANCE = 1e-3
_KINDS = {"full_attention", "sliding_attention", "linear_attention"}


class InFloat32(TorchFunctionMode):
    """Computes in fp32 with bf16 weights, so that rounding can neither hide nor feign a fault."""

    def __torch_function__(
        self, function: Callable[..., Any], _types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        def widened(tensor: Tensor) -> Tensor:
            return tensor.float() if tensor.dtype is torch.bfloat16 else tensor

        args, kwargs = tree_map_only(Tensor, widened, (args, kwargs or {}))
        return function(*args, **kwargs)


class Watched:
    """A mixer that notes each layer's window, which so short a trial would not reach."""

    def __init__(self, mixer: Mixer) -> None:
        self._mixer = mixer
        self.windows: dict[int, int | None] = {}

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring
    ) -> Tensor:
        self.windows[layer] = scoring.window
        return self._mixer.attend(layer, query, key, value, scoring)

    def recur(self, layer: int, hidden: Tensor, recurrence: Recurrence) -> Tensor:
        return self._mixer.recur(layer, hidden, recurrence)


def why_not_exact(
    config: PreTrainedConfig, expected: Tensor, by_tree: Callable[[], tuple[Tensor, Watched]]
) -> str | None:
    """`expected` are the model's own logits, and `by_tree` computes ours."""
    sliding = "sliding_attention" if getattr(config, "sliding_window", None) else "full_attention"
    kinds = getattr(config, "layer_types", None) or [sliding] * config.num_hidden_layers
    if unknown := set(kinds) - _KINDS:
        return f"the tree has no {min(unknown)} layers"
    try:
        found, watched = by_tree()
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # an unknown family can fail in any way
        return f"its layers cannot run in a tree ({first_line(error)})"
    if any((kinds[n] == "sliding_attention") != bool(w) for n, w in watched.windows.items()):
        return "its layers do not say what their sliding window is"
    spread = (expected - expected.mean(-1, keepdim=True)).norm(dim=-1)
    if not (error_share := ((found - expected).norm(dim=-1) / spread).max()) <= _TOLERANCE:
        return f"its logits in a tree are {error_share:.1%} off its own"
    return None
