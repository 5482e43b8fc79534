"""Weights in the layout that a CPU multiplies fastest, for the few rows of a decoding step.

torch lays a weight out anew for every product. With some twenty rows, that is most of the work.
"""

import psutil
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from spyrl_trainer.model.policy_model import PolicyModel

_ROWS = range(2, 97)
"""One row needs no layout, and with more than these, making it is a small part of the work."""
_USUAL_ROWS = 32


class PackedLinear:
    """A linear layer that keeps a packed copy of its weight, and packs it again if it changes."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._weight, self._bias = weight, bias
        self._packed, self._version = weight, -1

    def __call__(self, inputs: Tensor) -> Tensor:
        if inputs.numel() // inputs.size(-1) not in _ROWS or torch.is_grad_enabled():
            return linear(inputs, self._weight, self._bias)
        if self._version != self._weight._version:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self._weight, _USUAL_ROWS)
            self._version = self._weight._version
        result: Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs, self._packed, self._bias, "none", [], ""
        )
        return result


def pack(policy_model: PolicyModel) -> None:
    """It does nothing on a GPU, or where memory has no room to spare for a copy of the weights."""
    if policy_model.device.type != "cpu" or policy_model.why_rows or not _is_served(policy_model):
        return
    layers = [
        module
        for name, module in policy_model.model.get_decoder().named_modules()
        if type(module) is nn.Linear and "lora_" not in name
    ]
    size = policy_model.head.weight.nbytes + sum(layer.weight.nbytes for layer in layers)
    # The learner may be yet to come, with fp32 masters, two moments and gradients.
    if 10 * size < psutil.virtual_memory().available:
        for layer in layers:
            vars(layer)["forward"] = PackedLinear(layer.weight, layer.bias)
        policy_model.head.product = PackedLinear(policy_model.head.weight)


def _is_served(policy_model: PolicyModel) -> bool:
    """Whether oneDNN has such products on this processor. It has been timed only on x86."""
    if not (torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")):
        return False
    return policy_model.dtype is torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
