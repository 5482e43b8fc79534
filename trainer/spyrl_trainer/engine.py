"""The seam between the update and whatever holds the optimizer; and its plain PyTorch side."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol, TypeAlias

import torch
from torch import Tensor, nn

from spyrl_server.config import TrainConfig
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

    def restore(
        self,
        states: Iterable[tuple[nn.Parameter, Mapping[Kept, Tensor]]],
        steps: Mapping[str | None, int],
    ) -> None:
        """Take up each parameter's state, and each adapter's count of optimizer steps."""


class RoleAdam(torch.optim.AdamW):
    """A group for each adapter. One that has no rate in `rates` does not change by a bit."""

    def __init__(self, groups: Mapping[str | None, Iterable[Tensor]]) -> None:
        named = [{"params": list(tensors), "adapter": name} for name, tensors in groups.items()]
        super().__init__(named, weight_decay=0.0, fused=True)
        self.rates: Mapping[str | None, float] = {}
        self._counters: dict[str | None, list[Tensor]] = {name: [] for name in groups}

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            adapter = group["adapter"]
            group["lr"] = self.rates.get(adapter, 0.0)
            for master in group["params"]:
                if not self.state[master]:  # an idle adapter's state is saved too
                    moments = {kept: torch.zeros_like(master) for kept in KEPT[1:]}
                    self.state[master] = {"step": master.new_zeros(()), **moments}
                    self._counters[adapter].append(self.state[master]["step"])
                if adapter not in self.rates:
                    master.grad = None  # DeepSpeed gives it zeros, on which momentum would go on
        return super().step(closure)

    def set_steps(self, steps: Mapping[str | None, int]) -> None:
        for adapter, counters in self._counters.items():
            for counter in counters:
                counter.fill_(steps[adapter])


class TorchEngine:
    """One process. The network computes in its own precision; masters and gradients are fp32."""

    rank, ranks = 0, 1

    def __init__(self, network: Network, train: TrainConfig) -> None:
        self.module: nn.Module = network
        self._max_grad_norm = train.max_grad_norm
        self._masters = {
            parameter: parameter.detach().float()  # the same memory, if it is fp32 already
            for parameter in network.all_trained.values()
        }
        self._optimizer = RoleAdam(
            {
                adapter: [self._masters[parameter] for parameter in parameters.values()]
                for adapter, parameters in network.trained.items()
            }
        )
        self._optimizer.step()  # with no rates, this only makes its state
        for parameter in self._masters:
            parameter.register_post_accumulate_grad_hook(self._move_gradient)

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    @torch.no_grad()
    def step(self, rates: Mapping[str | None, float]) -> float:
        moving = {p: master for p, master in self._masters.items() if master.grad is not None}
        norm = nn.utils.clip_grad_norm_(moving.values(), self._max_grad_norm)
        if norm.isfinite():
            self._optimizer.rates = rates
            self._optimizer.step()
            for parameter, master in moving.items():
                parameter.copy_(master)
        self._optimizer.zero_grad()
        return float(norm)

    def total(self, values: Tensor) -> Tensor:
        return values

    def read(self, parameter: nn.Parameter, kept: Kept) -> Tensor:
        master = self._masters[parameter]
        return master if kept == "weights" else self._optimizer.state[master][kept]

    @torch.no_grad()
    def restore(
        self,
        states: Iterable[tuple[nn.Parameter, Mapping[Kept, Tensor]]],
        steps: Mapping[str | None, int],
    ) -> None:
        for parameter, state in states:
            for kept in KEPT:
                self.read(parameter, kept).copy_(state[kept])
            parameter.copy_(state["weights"])
        self._optimizer.set_steps(steps)

    def _move_gradient(self, parameter: nn.Parameter) -> None:
        master, gradient = self._masters[parameter], parameter.grad
        assert gradient is not None
        master.grad = gradient.float() if master.grad is None else master.grad.add_(gradient)
        parameter.grad = None
