"""One vLLM server: which weights it holds, and that every reply is by one known version."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from spyrl_server.config.schema import Config
from spyrl_server.episode.roles import adapters_by_role
from spyrl_server.errors import EpisodeError, ReloadError, SamplerDownError, UserError
from spyrl_server.notifier import Notifier
from spyrl_server.sampling.sampler import Needs, Policy, SamplingRequest
from spyrl_server.sampling.vllm.admission import Admission
from spyrl_server.sampling.vllm.completions import Choice, Route
from spyrl_server.sampling.vllm.connection import AnsweredError, Connection, RefusedError
from spyrl_server.sampling.vllm.options import Served, check_server

_OF_ONE_REQUEST = (400, 413, 422, 500)
"""From a vLLM that is up and holds our weights, these statuses are the fault of one request."""
_CHANGED = "spyrl:"
"""Starts vLLM's weight label once its base weights have been replaced."""
_CACHE_SHARE = 0.75
"""The rest keeps the documents of games that are between two stages."""
_URGENT = -(2**62)


@dataclass
class _Loaded:
    """One version, as this server holds it."""

    version: int
    name: str
    label: str
    adapters: Mapping[str, str]
    """vLLM's name for the adapter of each role."""
    requests: int = 0
    """How many are being answered by it."""
    ended: Notifier = field(default_factory=Notifier)

    async def drained(self) -> None:
        while self.requests:
            await self.ended.listen().wait()


class VllmServer:
    """It verifies each reload before it samples by it.

    An adapter is loaded beside the last one, so sampling goes on. Whole weights replace the last
    ones, so the requests in hand are finished first, and later ones wait.
    """

    def __init__(self, url: str, config: Config, needs: Needs, run_id: str) -> None:
        self._config, self._needs, self._run_id = config, needs, run_id
        self._vllm = Connection(url, os.environ.get("VLLM_API_KEY"))
        self._served = Served("")
        self._queues: list[Admission] = []
        self._loaded = _Loaded(0, "", "", {})
        self._older: list[_Loaded] = []
        self._open = asyncio.Event()
        self._reading_label: asyncio.Task[str] | None = None

    async def load(self, policy: Policy) -> None:
        """Raises ReloadError if vLLM is up and will not take the weights."""
        whole = policy.weights if not self._config.model.lora_rank else None
        if whole:
            self._open.clear()
            await self._loaded.drained()
        await self._check()
        name = f"{self._run_id}-{policy.version}"
        try:
            if whole:
                await self._load_model(whole.resolve(), _CHANGED + name)
            label, adapters = await self._current_label(), {}
            if not whole and label.startswith(_CHANGED):
                raise SamplerDownError("vLLM holds trained weights, not the base ones: restart it")
            if policy.weights and not whole:
                adapters = await self._load_adapters(policy.weights.resolve(), name)
        except AnsweredError as error:
            await self._vllm.get("/health")  # one that is dying may yet be restarted
            raise ReloadError(str(error)) from error
        self._older.append(self._loaded)
        self._loaded = _Loaded(policy.version, name, label, adapters)
        self._open.set()

    async def complete(
        self,
        request: SamplingRequest,
        place: int,
        tokens: int,
        ask: Callable[[Route], Awaitable[list[Choice]]],
    ) -> tuple[list[Choice], int]:
        """`place` chooses the replica, and `tokens` is what the request can take of its cache."""
        replica = place % len(self._queues)
        async with self._queues[replica].room_for(request, tokens), self._weights() as loaded:
            fields: dict[str, object] = {
                "model": loaded.adapters.get(request.role, self._served.model),
                "cache_salt": loaded.name,  # vLLM can keep cached prefixes across a reload
            }
            if self._served.heeds_priority:
                fields["priority"] = _URGENT if request.urgent else request.game
            route = Route(self._vllm, fields, {"X-data-parallel-rank": str(replica)})
            try:
                choices = await ask(route)
            except AnsweredError as error:
                if error.status not in _OF_ONE_REQUEST:
                    raise
                await self._check_label(loaded)
                raise EpisodeError(str(error)) from error
            await self._check_label(loaded)
            return choices, loaded.version

    @asynccontextmanager
    async def _weights(self) -> AsyncIterator[_Loaded]:
        """The latest version, which stays in vLLM for as long as the block lasts."""
        while not self._open.is_set():
            await self._open.wait()
        (loaded := self._loaded).requests += 1
        try:
            yield loaded
        finally:
            loaded.requests -= 1
            loaded.ended.notify()

    async def _check_label(self, loaded: _Loaded) -> None:
        """This follows a request: a vLLM that restarted at any time before has lost the label.

        Requests that end at about the same time share one reading, which begins after all of them.
        """
        if (begun := self._reading_label) and not begun.done():
            await asyncio.wait([begun])
        if self._reading_label is None or self._reading_label is begun:
            self._reading_label = asyncio.create_task(self._current_label())
        if await asyncio.shield(self._reading_label) != loaded.label:
            raise SamplerDownError("vLLM has restarted, or holds another run's weights")

    async def _check(self) -> None:
        models = await self._vllm.get("/v1/models")
        try:
            info = await self._vllm.get("/server_info?config_format=json")
        except RefusedError as error:
            raise UserError("vLLM must be started with VLLM_SERVER_DEV_MODE=1") from error
        if (
            served := check_server(
                models, info, self._config, self._needs.context, self._needs.longest
            )
        ) != self._served:
            each = max(1, self._config.server.max_requests // served.replicas)
            room = _CACHE_SHARE * served.cached_tokens
            self._served, self._queues = (
                served,
                [Admission(each, room) for _ in range(served.replicas)],
            )

    async def _load_model(self, folder: Path, label: str) -> None:
        """A failed reload leaves the model broken, so only a verified one resumes it."""
        await self._vllm.post("/pause?mode=abort")  # nothing of ours is in flight
        await self._vllm.post("/update_weight_version", {"new_version": f"{_CHANGED}loading"})
        await self._on_every_rank("reload_weights", weights_path=str(folder))
        await self._on_every_rank("pack_experts")
        await self._on_every_rank("check_model", folder=str(folder))
        await self._vllm.post("/update_weight_version", {"new_version": label})
        await self._vllm.post("/resume")

    async def _load_adapters(self, folder: Path, name: str) -> dict[str, str]:
        self._older = [each for each in self._older if each.requests]
        in_use = {a for each in (self._loaded, *self._older) for a in each.adapters.values()}
        by_role = adapters_by_role(self._config.model, self._needs.roles)
        adapters = {role: adapter for role, adapter in by_role.items() if adapter}
        held = {model["id"] for model in (await self._vllm.get("/v1/models"))["data"]}
        for old in held - in_use:
            if old.startswith(self._run_id):
                await self._vllm.post("/v1/unload_lora_adapter", {"lora_name": old})
        for adapter in set(adapters.values()):
            if (own := f"{name}-{adapter}") not in held & in_use:
                path = str(folder / adapter)
                await self._vllm.post(
                    "/v1/load_lora_adapter", {"lora_name": own, "lora_path": path}
                )
                await self._on_every_rank("check_adapter", folder=path)
        return {role: f"{name}-{adapter}" for role, adapter in adapters.items()}

    async def _on_every_rank(self, method: str, **arguments: str) -> None:
        await self._vllm.post("/collective_rpc", {"method": method, "kwargs": arguments})

    async def _current_label(self) -> str:
        return str((await self._vllm.get("/weight_info"))["weight_version"])
