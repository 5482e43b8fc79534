"""What the update needs from an engine, and the optimizer that both engines use."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol

import torch
from torch import Tensor, nn

type Kept = Literal["weights", "exp_avg", "exp_avg_sq"]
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
