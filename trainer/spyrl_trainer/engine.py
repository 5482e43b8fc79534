"""The seam between the update and whatever holds the optimizer; and its plain PyTorch side."""

from collections.abc import Iterable, Mapping
from typing import Literal, Protocol, TypeAlias

import torch
from torch import Tensor, nn

from spyrl_trainer.model.network import Network

Kept: TypeAlias = Literal["weights", "exp_avg", "exp_avg_sq"]
"""What is kept for each trained parameter, in fp32: its master, and Adam's two moments."""
KEPT: tuple[Kept, ...] = ("weights", "exp_avg", "exp_avg_sq")


class Engine(Protocol):
    """Every rank makes the same calls in the same order."""

    rank: int
    ranks: int
    module: nn.Module
    """The network, as it must be called."""

    def backward(self, loss: Tensor) -> None:
        """Add to the step's gradient, which is the sum over all calls on all ranks."""

    def step(self, rates: Mapping[str | None, float]) -> float:
        """Clip, and move the adapters that have a learning rate. Returns the gradient's norm."""

    def total(self, values: Tensor) -> Tensor:
        """The sum over ranks."""

    def read(self, parameter: nn.Parameter, kept: Kept) -> Tensor:
        """The whole tensor, however it is sharded."""

    def restore(self, parameter: nn.Parameter, state: Mapping[Kept, Tensor], steps: int) -> None:
        """Take up a parameter's state, as it was after this many optimizer steps."""


def adamw(groups: Mapping[str | None, Iterable[Tensor]]) -> torch.optim.AdamW:
    """One group for each adapter."""
    return torch.optim.AdamW(
        [{"params": list(tensors), "adapter": adapter} for adapter, tensors in groups.items()],
        weight_decay=0.0,
        fused=True,
    )


class TorchEngine:
    """One process. The network computes in its own precision; masters and gradients are fp32."""

    rank, ranks = 0, 1

    def __init__(self, network: Network, max_grad_norm: float) -> None:
        self.module: nn.Module = network
        self._max_grad_norm = max_grad_norm
        self._masters = {
            parameter: parameter.detach().float()  # the same memory, if it is fp32 already
            for parameters in network.trained.values()
            for parameter in parameters.values()
        }
        self._optimizer = adamw(
            {
                adapter: [self._masters[parameter] for parameter in parameters.values()]
                for adapter, parameters in network.trained.items()
            }
        )
        for parameter in self._masters:
            parameter.register_post_accumulate_grad_hook(self._move_gradient)

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    @torch.no_grad()
    def step(self, rates: Mapping[str | None, float]) -> float:
        # Adam passes over a master with no gradient, so an idle adapter does not move.
        moving = {p: master for p, master in self._masters.items() if master.grad is not None}
        norm = nn.utils.clip_grad_norm_(moving.values(), self._max_grad_norm)
        if norm.isfinite():
            for group in self._optimizer.param_groups:
                group["lr"] = rates.get(group["adapter"], 0.0)
            self._optimizer.step()
            for parameter, master in moving.items():
                parameter.copy_(master)
        self._optimizer.zero_grad()
        return float(norm)

    def total(self, values: Tensor) -> Tensor:
        return values

    def read(self, parameter: nn.Parameter, kept: Kept) -> Tensor:
        master = self._masters[parameter]
        if kept == "weights":
            return master
        state = self._optimizer.state.get(master)
        return state[kept] if state else torch.zeros_like(master)

    @torch.no_grad()
    def restore(self, parameter: nn.Parameter, state: Mapping[Kept, Tensor], steps: int) -> None:
        master = self._masters[parameter]
        parameter.copy_(master.copy_(state["weights"]))
        moments = {kept: state[kept].to(master.device, copy=True) for kept in KEPT[1:]}
        count = torch.tensor(float(steps), device=master.device)
        self._optimizer.state[master] = {"step": count, **moments}

    def _move_gradient(self, parameter: nn.Parameter) -> None:
        master, gradient = self._masters[parameter], parameter.grad
        assert gradient is not None
        master.grad = gradient.float() if master.grad is None else master.grad.add_(gradient)
        parameter.grad = None
