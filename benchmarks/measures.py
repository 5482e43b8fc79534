"""One side of one comparison. `benchmarks.speed` runs each in a process of its own."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

import spyrl
import spyrl_vllm
from benchmarks.shapes import Shape
from spyrl_server.methods.spy.types import SpyRole
from spyrl_server.play.episodes import case_of
from spyrl_server.sampling.prompts import Prompter
from spyrl_server.sampling.sampler import Policy, Sampler
from spyrl_server.sampling.turn_sampler import TurnSampler
from spyrl_trainer.inference.torch_thread import TorchThread
from spyrl_trainer.launch.methods import method_of
from spyrl_trainer.launch.players import player_for, prompter_for
from spyrl_trainer.launch.serving import vllm_config
from spyrl_trainer.model.policy_model import pick_device, pick_dtype


def our_end_to_end(shape: Shape) -> float:
    """Through `spyrl run`: the server, the database and the reload all count."""
    with TemporaryDirectory() as folder:
        data, run = Path(folder, "documents.json"), Path(folder, "run")
        data.write_text(json.dumps(shape.documents()))
        places = [f"run.dir={run}", "data.held_out=0", "server.port=0"]
        places += [f"data.paths={data}"] * method_of(shape.settings()).needs_documents
        overrides = [*shape.overrides(), *places, f"run.steps={shape.steps}", "train.trial=false"]
        return sum(update.seconds for update in spyrl.run(shape.task, overrides).metrics())


def our_update(shape: Shape) -> float:
    from spyrl_trainer.update.learner import Learner

    method = shape.method()
    learner, games = Learner(method.config, method.roles), [shape.played(role) for role in SpyRole]
    start = time.perf_counter()
    for own in games:
        learner.update(own)  # it reads its loss back, so a GPU has finished too
    return time.perf_counter() - start


def our_sampling(shape: Shape, url: str = "null") -> float:
    method = shape.method(f"server.players_url={url}")
    return _sampling(shape, lambda p: player_for(method, p, "speed", TorchThread()).sampler)


def trl_end_to_end(shape: Shape) -> float:
    from benchmarks import peer

    return peer.end_to_end(shape)


def trl_update(shape: Shape) -> float:
    from benchmarks import peer

    return peer.update(shape)


def generate_sampling(shape: Shape) -> float:
    from benchmarks import peer

    return _sampling(
        shape, lambda p: peer.GenerateSampler(peer.load(shape), p.tokenizer.end_tokens)
    )


def vllm_sampling(shape: Shape) -> float:
    """The program is the one that SPEED_VLLM names."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {
        "PYTHONPATH": str(Path(spyrl_vllm.__file__).parents[1]),
        "VLLM_SERVER_DEV_MODE": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
        "VLLM_CPU_KVCACHE_SPACE": "2",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "VLLM_NO_USAGE_STATS": "1",
    }
    with TemporaryDirectory() as folder:
        options, url = Path(folder, "vllm.yaml"), f"http://127.0.0.1:{port}"
        # Left to itself, vLLM would compute in bf16 even on a CPU that can only emulate it.
        dtype = str(pick_dtype("auto", pick_device())).removeprefix("torch.")
        options.write_text(vllm_config(shape.method(f"model.dtype={dtype}"), 1))
        command = [os.environ["SPEED_VLLM"], "serve", "--config", str(options), "--enforce-eager"]
        # Its CPU build crashes when it splits the prefill of a request that has a seed.
        command.append("--max-num-batched-tokens=32768")
        with subprocess.Popen(
            [*command, "--host=127.0.0.1", f"--port={port}"], env=environment, stdout=sys.stderr
        ) as vllm:
            try:
                while vllm.poll() is None and not _answers(url):
                    time.sleep(1)
                return our_sampling(shape, url)
            finally:
                vllm.terminate()


def _answers(url: str) -> bool:
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


def _sampling(shape: Shape, make: Callable[[Prompter], Sampler]) -> float:
    """Seconds for a thousand tokens of the performing stage, prefill included."""
    method = shape.method()
    prompter = prompter_for(method)
    sampler = make(prompter)

    async def tokens(number: int, text: str) -> int:
        deal = method.deal(case_of(prompter, text, number=number, seed=0))
        moves = method.moves(TurnSampler(prompter, sampler, game=number, seed=0))
        return sum(len(a.logprobs) for turn in await moves.perform_all(deal) for a in turn.actions)

    async def main() -> float:
        await sampler.load(Policy(0, None))
        await tokens(0, "To warm up.")
        start, texts = time.perf_counter(), shape.documents()[: shape.games]
        counts = await asyncio.gather(*(tokens(*each) for each in enumerate(texts)))
        return 1000 * (time.perf_counter() - start) / sum(counts)

    return asyncio.run(main())


if __name__ == "__main__":
    print(f"\n{globals()[sys.argv[1]](Shape(**json.loads(sys.argv[2])))}")
