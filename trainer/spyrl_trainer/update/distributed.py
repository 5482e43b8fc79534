"""Several ranks as one learner. Rank 0 runs the loop, and the others repeat each call it makes."""

import math
import os
import socket
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from spyrl_server.config.schema import Config
from spyrl_server.episode.lengths import Longest
from spyrl_server.episode.roles import Role
from spyrl_server.episode.training_items import TrainingItem
from spyrl_server.errors import UserError
from spyrl_trainer.checkpoint.writing import Writing
from spyrl_trainer.model.policy_model import pick_device
from spyrl_trainer.update.learner import Learner, Report

_LOOPBACK = "127.0.0.1"
_BEGUN = "rank 0 has begun"
_BETWEEN_CALLS = timedelta(days=30)
"""Followers wait on the CPU while documents are read or games played. A GPU would time out."""


class DistributedLearner(Learner):
    """A learner on DeepSpeed. On rank 0, each call is also sent to the other ranks."""

    def __init__(self, config: Config, roles: Sequence[Role]) -> None:
        if not dist.is_initialized():
            _join()
        from spyrl_trainer.engine.zero import ZeroEngine

        self._calls: Any = dist.new_group(backend="gloo", timeout=_BETWEEN_CALLS)
        self._in_step = True
        super().__init__(config, roles, ZeroEngine)

    def update(
        self,
        games: Sequence[Sequence[TrainingItem]],
        max_gap: float = math.inf,
        in_turn: Sequence[str] = (),
    ) -> Report:
        report: Report = self._together("update", games, max_gap, in_turn)
        return report

    def check_memory(self, longest: Sequence[Longest]) -> None:
        self._together("check_memory", longest)

    def publish(self, folder: Path) -> Writing:
        writing: Writing = self._together("publish", folder)
        return writing

    def save(self, folder: Path) -> Writing:
        writing: Writing = self._together("save", folder)
        return writing

    def restore(self, folder: Path) -> None:
        self._together("restore", folder)

    def close(self) -> None:
        if self._in_step:  # after a call that failed, the others are not listening
            self._share(None)
            dist.destroy_process_group()

    def follow(self) -> None:
        while call := self._share(None):
            name, arguments = call
            getattr(Learner, name)(self, *arguments)
        dist.destroy_process_group()

    def _together(self, name: str, *arguments: object) -> Any:
        self._in_step = False
        self._share((name, arguments))
        result = getattr(Learner, name)(self, *arguments)
        self._in_step = True
        return result

    def _share(self, call: object) -> Any:
        """Rank 0's value, on every rank."""
        box = [call]
        dist.broadcast_object_list(box, src=0, group=self._calls)
        return box[0]


def _join() -> None:
    """Join the launcher's ranks or, with no launcher, be the only one."""
    try:
        import deepspeed
    except ImportError as error:
        raise UserError("ZeRO needs DeepSpeed: pip install '.[deepspeed]'") from error

    # Without this, on a CPU DeepSpeed spends a minute compiling collectives that gloo has too.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    backend = "gloo"
    if (device := pick_device()).type == "cuda":
        torch.cuda.set_device(device)
        backend = "nccl"
    if "WORLD_SIZE" not in os.environ:
        os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
        os.environ.update(MASTER_ADDR=_LOOPBACK, MASTER_PORT="0")
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = _store(rank, ranks)
    if rank == 0:
        store.set(_BEGUN, "")
    store.wait([_BEGUN], _BETWEEN_CALLS)
    dist.init_process_group(backend, store=store, rank=rank, world_size=ranks)
    deepspeed.init_distributed(backend, auto_mpi_discovery=False, verbose=False)


def _store(rank: int, ranks: int) -> dist.Store:
    """Left to itself, torch listens on every interface, for anybody, even on one host."""
    if os.environ["MASTER_ADDR"] != _LOOPBACK or dist.is_torchelastic_launched():
        store: dist.Store = next(dist.rendezvous("env://", timeout=_BETWEEN_CALLS))[0]
        return store
    os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    port, descriptor = int(os.environ["MASTER_PORT"]), None
    if rank == 0:
        listener = socket.create_server((_LOOPBACK, port))
        port, descriptor = listener.getsockname()[1], listener.detach()
    return dist.TCPStore(
        _LOOPBACK, port, ranks, rank == 0, _BETWEEN_CALLS, master_listen_fd=descriptor
    )
