"""RMS norms as one kernel. transformers spells each out as six, over a copy in fp32."""

from copy import deepcopy
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm


def fuse_norms(model: nn.Module) -> None:
    """Fuse each kind of norm that gives the same result so. Some families add 1 to the weight."""
    norms = [
        module
        for module in model.modules()
        if type(module).__name__.endswith("RMSNorm")
        and hasattr(module, "variance_epsilon")
        and hasattr(module, "weight")
    ]
    plain = {kind: _is_plain(norm) for kind, norm in {type(n): n for n in norms}.items()}
    for norm in norms:
        if plain[type(norm)]:
            norm.forward = MethodType(_forward, norm)


@torch.no_grad()
def _is_plain(norm: Any) -> bool:
    norm = deepcopy(norm).float()
    ramp = torch.linspace(-1, 2, norm.weight.numel()).view_as(norm.weight).to(norm.weight.device)
    norm.weight.copy_(ramp)
    return ramp.ndim == 1 and torch.allclose(
        norm(ramp[None]), _forward(norm, ramp[None]), atol=1e-5
    )


def _forward(norm: Any, hidden: Tensor) -> Tensor:
    return rms_norm(hidden, hidden.shape[-1:], norm.weight, norm.variance_epsilon)
