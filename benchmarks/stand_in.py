"""A stand-in for vLLM, over HTTP. It answers at once, or as fast as some GPUs would."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from pydantic_core import from_json, to_json

from benchmarks.instant import Replies
from spyrl_server.sampling.tokenizer import ChatTokenizer

# Qwen3-4B in bf16 on an H100, by arithmetic.
REPLICAS, CACHED_TOKENS, MOST_SEQUENCES, REPLY_TOKENS = 4, 400_000, 1024, 1000
WEIGHT_BYTES, TOKEN_BYTES, BYTES_A_SECOND, PREFILL_A_SECOND = 8.8e9, 147_456, 2.5e12, 40_000
RELOAD_SECONDS = 2 * WEIGHT_BYTES / 2e9
"""The file is read to load it and again to verify it, at 2 GB a second."""
_TICK_SECONDS = 0.02


@dataclass
class _Job:
    priority: int
    document: object
    prompt: int
    sequences: int
    to_prefill: float = 0
    to_decode: float = REPLY_TOKENS
    done: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def tokens(self) -> int:
        return self.prompt + self.sequences * REPLY_TOKENS


class _Replica:
    """It admits requests by priority as its cache has room, and keeps old prompts in the rest."""

    def __init__(self) -> None:
        self.waiting, self._running = list[_Job](), list[_Job]()
        self._kept: OrderedDict[object, int] = OrderedDict()

    def work(self, seconds: float) -> bool:
        """Returns whether there was anything to do."""
        self._admit()
        for job in self._running:
            spent = min(seconds, job.to_prefill)
            job.to_prefill, seconds = job.to_prefill - spent, seconds - spent
        read = sum(job.sequences * (job.prompt + REPLY_TOKENS / 2) for job in self._running)
        for job in self._running:
            job.to_decode -= seconds * BYTES_A_SECOND / (WEIGHT_BYTES + read * TOKEN_BYTES)
            if job.to_decode <= 0:
                self._kept[job.document] = job.prompt
                job.done.set()
        busy, self._running = self._running, [j for j in self._running if not j.done.is_set()]
        return bool(busy)

    def _admit(self) -> None:
        self.waiting.sort(key=lambda job: job.priority)
        while self.waiting:
            after = [*self._running, job := self.waiting[0]]
            free = CACHED_TOKENS - sum(each.tokens for each in after)
            if free < 0 or sum(each.sequences for each in after) > MOST_SEQUENCES:
                return
            job.to_prefill = max(0, job.prompt - self._kept.pop(job.document, 0)) / PREFILL_A_SECOND
            while sum(self._kept.values()) > free:
                self._kept.popitem(last=False)
            self._running.append(self.waiting.pop(0))


class _StandIn:
    """Its time runs `speed` times as fast as the clock. With 0, nothing takes any time."""

    def __init__(self, model: str, speed: float) -> None:
        self._model, self._speed, self._label = model, speed, "default"
        self._replies, self._replicas = Replies(ChatTokenizer(model)), list[_Replica]()
        self._ticks: list[tuple[float, float]] = []
        """Each moment, with the share of the replicas that were at work."""

    async def answer(self, path: str, request: Request) -> Response:
        body, result = from_json(await request.body() or b"{}"), self._described().get(path)
        if path == "v1/completions":
            result = await self._complete(body, int(request.headers["X-data-parallel-rank"]))
        elif path == "update_weight_version":
            self._label = body["new_version"]
        elif body.get("method") == "reload_weights" and self._speed:
            await asyncio.sleep(RELOAD_SECONDS / self._speed)
        return Response(to_json(result), media_type="application/json")

    async def _complete(self, body: Any, rank: int) -> object:
        [prompt] = body["prompt"]
        if self._speed:
            if not self._replicas:
                self._replicas = [_Replica() for _ in range(REPLICAS)]
                self._running = asyncio.create_task(self._run())
            document = body["cache_salt"], *prompt[: len(prompt) // 10 // 256 * 256]
            job = _Job(body["priority"], document, len(prompt), body["n"])
            self._replicas[rank].waiting.append(job)
            await job.done.wait()
        choices = []
        for index in range(body["n"]):
            tokens = self._replies.next()
            names, logprobs = [f"token_id:{token}" for token in tokens], [-1.2345678] * len(tokens)
            top = [{name: -1.2345678} for name in names]
            choices.append(
                {"index": index, "finish_reason": "stop", "token_ids": tokens}
                | {"logprobs": {"tokens": names, "token_logprobs": logprobs, "top_logprobs": top}}
                | {"prompt_token_ids": prompt}
            )
        return {"choices": choices}

    async def _run(self) -> None:
        while True:
            before = time.monotonic()
            await asyncio.sleep(_TICK_SECONDS)
            passed = (time.monotonic() - before) * self._speed
            self._ticks.append((before, sum(r.work(passed) for r in self._replicas) / REPLICAS))

    def _described(self) -> dict[str, object]:
        sizes = {"pipeline_parallel_size": 1, "data_parallel_size": REPLICAS}
        engine = {
            "model_config": {"logprobs_mode": "processed_logprobs"},
            "parallel_config": sizes | {"worker_extension_cls": "spyrl_vllm.WeightChecks"},
            "cache_config": {"kv_cache_size_tokens": CACHED_TOKENS},
            "scheduler_config": {"policy": "priority"},
            "lora_config": None,
        }
        model = {"id": self._model, "root": self._model, "parent": None, "max_model_len": 32_768}
        return {
            "v1/models": {"data": [model]},
            "server_info": {"vllm_config": engine},
            "weight_info": {"weight_version": self._label},
            "ticks": self._ticks,
        }


@contextmanager
def stand_in(model: str, speed: float = 0) -> Iterator[str]:
    """Gives the address of one that runs in a process of its own."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        arguments = json.dumps([model, speed, descriptor := listener.fileno()])
        command = [sys.executable, "-m", __name__, arguments]
        with subprocess.Popen(command, pass_fds=[descriptor]) as process:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                process.kill()


def _serve(model: str, speed: float, descriptor: int) -> None:
    app = FastAPI()
    app.add_api_route("/{path:path}", _StandIn(model, speed).answer, methods=["GET", "POST"])
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    server.run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
