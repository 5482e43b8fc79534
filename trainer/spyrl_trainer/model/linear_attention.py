"""Layers of linear attention, as in Qwen3.5, which carry a state and keep no keys or values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from spyrl_trainer.model.attention import Mixer, State


def linear_layers(decoder: nn.Module) -> list[Any]:
    return [module for name, module in decoder.named_modules() if name.endswith(".linear_attn")]


def hand_to_mixer(layer: Any) -> None:
    """From now on, a pass that brings a mixer decides from which state each token goes on."""
    own: Callable[..., Tensor] = layer.forward

    def forward(hidden_states: Tensor, *, mixer: Mixer | None = None, **options: Any) -> Tensor:
        if mixer is None:
            return own(hidden_states, **options)
        return mixer.recur(layer.layer_idx, hidden_states, partial(_go_on, own))

    layer.forward = forward


def _go_on(own: Callable[..., Tensor], hidden: Tensor, state: State | None) -> tuple[Tensor, State]:
    cache = _Carried(*state or ())
    result = own(hidden, cache=cache)
    assert cache.inputs is not None
    assert cache.memory is not None
    return result, (cache.inputs, cache.memory)


class _Carried:
    """Stands in for transformers' cache, which writes in place and so would lose the gradient."""

    def __init__(self, inputs: Tensor | None = None, memory: Tensor | None = None) -> None:
        self.inputs, self.memory = inputs, memory

    def get_conv_state(self, *_: object, **__: object) -> None:
        """With none, a layer calls `update_conv_state` even for one token."""

    def update_conv_state(
        self, inputs: Tensor, *_: object, conv_kernel_size: int, **__: object
    ) -> Tensor:
        if self.inputs is None:
            whole = pad(inputs, (conv_kernel_size, 0))
        else:
            whole = torch.cat([self.inputs, inputs], -1)
        self.inputs = whole[..., -conv_kernel_size:].clone()
        return whole

    def get_recurrent_state(self, *_: object, **__: object) -> Tensor | None:
        return self.memory

    def get_recurrent_states_to_keep(self, *_: object) -> int:
        return 0

    def update_recurrent_state(self, memory: Tensor, *_: object) -> None:
        self.memory = memory
