"""The engine on DeepSpeed: ZeRO stage 1, 2 or 3, on any number of ranks."""

from collections.abc import Iterable, Mapping
from typing import Any

import deepspeed
import torch
import torch.distributed as dist
from deepspeed import utils as fragments
from torch import Tensor, nn
from torch.nn.functional import pad

from spyrl_server.config.schema import TrainConfig
from spyrl_server.errors import UserError
from spyrl_trainer.engine.interface import KEPT, Kept, RoleAdam
from spyrl_trainer.model.head import Query
from spyrl_trainer.model.policy_model import PolicyModel

DEFAULT_STAGE = 2


class ZeroEngine:
    """One rank of DeepSpeed's ZeRO optimizer."""

    def __init__(self, policy_model: PolicyModel, train: TrainConfig) -> None:
        self.rank, self.ranks = dist.get_rank(), dist.get_world_size()
        self._stage = train.zero_stage or DEFAULT_STAGE
        self._optimizer = RoleAdam(
            {name: own.values() for name, own in policy_model.trained.items()}
        )
        if self._stage == 3 and (reason := _why_not_stage_3(policy_model)):
            raise UserError(f"ZeRO-3 {reason}: use train.zero_stage=2")
        trained = sum(parameter.numel() for parameter in policy_model.all_trained.values())
        settings = {
            "train_micro_batch_size_per_gpu": 1,
            "gradient_accumulation_steps": 1,
            "managed_gradient_accumulation": False,  # a step ends when we call step()
            "gradient_clipping": train.max_grad_norm,
            "zero_allow_untested_optimizer": True,
            "zero_optimization": {
                "stage": self._stage,
                # The default, 500 million, would take gigabytes however little is trained.
                "reduce_bucket_size": min(trained // 4, 500_000_000),
                "stage3_param_persistence_threshold": policy_model.layout.hidden_size,
            },
            "bf16": {"enabled": policy_model.dtype is torch.bfloat16, "check_grad_overflow": True},
            "data_types": {"grad_accum_dtype": "fp32"},
        }
        self._engine: Any = deepspeed.initialize(
            model=policy_model, optimizer=self._optimizer, config=settings
        )[0]
        self.module: nn.Module = self._engine
        # DeepSpeed looks for Adam's state once, when the first group has taken its first step.
        self._optimizer.step()
        self._idle_step()

    def backward(self, loss: Tensor) -> None:
        self._engine.backward(loss * self.ranks, scale_wrt_gas=False)  # it averages over ranks

    def step(self, rates: Mapping[str | None, float]) -> float:
        self._optimizer.rates = rates
        self._engine.step()
        skipped = self._engine.optimizer.overflow
        return float("nan") if skipped else float(self._engine.get_global_grad_norm())

    def total(self, values: Tensor) -> Tensor:
        dist.all_reduce(values)
        return values

    def read(self, parameter: nn.Parameter, kept: Kept) -> Tensor:
        whole: Tensor = (
            fragments.safe_get_full_fp32_param(parameter)
            if kept == "weights"
            else fragments.safe_get_full_optimizer_state(parameter, kept)
        )
        return whole

    def restore(
        self,
        states: Iterable[tuple[nn.Parameter, Mapping[Kept, Tensor]]],
        steps: Mapping[str | None, int],
    ) -> None:
        for parameter, state in states:
            for kept in KEPT:
                self._write(parameter, kept, state[kept])
        self._optimizer.set_steps(steps)
        self._idle_step()  # copies the masters into the network

    def _write(self, parameter: nn.Parameter, kept: Kept, whole: Tensor) -> None:
        if self._stage < 3:
            part, weights, moment = (
                whole,
                fragments.safe_set_full_fp32_param,
                fragments.safe_set_full_optimizer_state,
            )
        else:  # its setters for whole tensors fail on a size that the ranks do not divide
            padded = pad(whole.flatten(), (0, -whole.numel() % self.ranks))
            part = padded.chunk(self.ranks)[self.rank]
            weights, moment = (
                fragments.safe_set_local_fp32_param,
                fragments.safe_set_local_optimizer_state,
            )
        if kept == "weights":
            weights(parameter, part)
        else:
            moment(parameter, part, kept)

    def _idle_step(self) -> None:
        self.backward(self.module([Query((0,), (0,))], 1.0).sum() * 0)
        self.step({})


def _why_not_stage_3(policy_model: PolicyModel) -> str | None:
    """It needs every rank to call the same layers, equally often."""
    if policy_model.why_rows:
        return f"needs the prefix tree, but {policy_model.why_rows}"
    if getattr(policy_model.model, "is_quantized", False):
        return "cannot split quantized weights"
    if policy_model.sight:
        return "cannot serve a game on pictures"
    if policy_model.linear_layers:
        return "cannot serve linear attention, which runs once for each branch"
    return None
