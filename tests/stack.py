"""docker-compose.yml as processes on loopback.

Each service runs its own command with its own environment. Only hosts, paths and the device change.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from spyrl_server.play.method import needs_of
from spyrl_server.sampling.vllm.sampler import VllmSampler
from spyrl_trainer.launch.methods import method_of
from spyrl_trainer.launch.players import prompter_for
from spyrl_trainer.launch.serving import vllm_config
from tests import tiny
from tests.processes import free_port
from tests.services import PROJECT, Postgres, Redis, Service, need_module, need_program, succeeds

ON_THE_CPU = {
    "DS_ACCELERATOR": "cpu",
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "TORCHDYNAMO_DISABLE": "1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # as on a GPU, one worker shares its engine's process
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "PYTHONUNBUFFERED": "1",
}


_OURS = ("migrate", "vllm", "server", "trainer")


def compose_config(**variables):
    """The file as Docker Compose itself reads it, with these lines in .env."""
    command = ["docker", "compose"]
    if not (shutil.which("docker") and succeeds([*command, "version"])):
        command = [need_program("docker-compose", PROJECT / ".venv-compose/bin")]
    command += ["--env-file", os.devnull, "config", "--format", "json"]
    environment = {key: os.environ[key] for key in ("PATH", "HOME")} | variables
    return json.loads(subprocess.check_output(command, cwd=PROJECT, env=environment))


class Stack:
    def __init__(self, folder, **variables):
        need_module("deepspeed")
        self.folder, self.run = folder, folder / "runs/summarization"
        self._variables, self._described = variables, compose_config(**variables)["services"]
        self._programs = {
            "spyrl": need_program("spyrl", Path(sys.executable).parent),
            "vllm": need_program("vllm", PROJECT / ".venv-vllm/bin"),
        }
        postgres = Postgres(self._described["postgres"]["environment"]["POSTGRES_HOST_AUTH_METHOD"])
        self.services = {"postgres": postgres, "redis": Redis(self._described["redis"]["command"])}
        self.ports = {name: each.port for name, each in self.services.items()}
        self.ports |= {"vllm": free_port(), "server": free_port()}
        self._paths = {"/launch": folder / "launch", "/documents": variables.get("DOCUMENTS")}
        for name in _OURS:
            self.services[name] = self._service(name)

    @contextmanager
    def up(self, *names):
        """Start services, each after those that it depends on."""
        with ExitStack() as stack:
            for name in ("postgres", "redis"):
                stack.enter_context(self.services[name])
            for name in ("migrate", *(names or ("vllm", "server", "trainer"))):
                stack.callback(lambda name=name: self.services[name].kill())
                self._start(name)
            yield self

    def edit(self, run, *overrides):
        """`docker compose up` after an edit to .env. It makes anew only what has changed."""
        self._variables["SPYRL_OVERRIDES"] = " ".join([*SMALL, f"run.dir={run}", *overrides])
        before, self._described = self._described, compose_config(**self._variables)["services"]
        self.run = self.folder / run
        for name in _OURS:
            if self._described[name] != before[name]:
                self.services[name].kill()
                self.services[name] = self._service(name)
                self._start(name)

    def _start(self, name):
        for other, need in self._described[name]["depends_on"].items():
            if need["condition"] == "service_completed_successfully":
                assert self.wait(other) == 0
        self.services[name].start()

    def wait(self, name, seconds=900):
        """The exit status, with the logs printed for pytest to show if the test fails."""
        try:
            return self.services[name].process.wait(seconds)
        finally:
            for service in self.services.values():
                if service.log.exists():
                    print(f"--- {service.log}\n{service.log.read_text()[-4000:]}")

    def client(self, name):
        token = (self.run / "token").read_text() if name == "server" else "none"
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.Client(base_url=self.url(name), headers=headers, timeout=120)

    def url(self, name):
        return f"http://127.0.0.1:{self.ports[name]}"

    def _service(self, name):
        described = self._described[name]
        dockerfile = (PROJECT / described["build"]["dockerfile"]).read_text()
        program, *first = json.loads(re.search(r"^ENTRYPOINT (.*)", dockerfile, re.MULTILINE)[1])
        own = {key: self._local(value, name) for key, value in described["environment"].items()}
        environment = os.environ | own | ON_THE_CPU | {"CUDA_VISIBLE_DEVICES": ""}
        if copied := re.search(r"^COPY (\S+) (\S+)\nENV PYTHONPATH=\2$", dockerfile, re.MULTILINE):
            environment["PYTHONPATH"] = str(PROJECT / copied[1])
        command = [self._programs[program], *first, *described["command"]]
        check = described.get("healthcheck", {"test": []})["test"][1:]
        return Service(
            [self._local(word, name) for word in command] + ["--enforce-eager"] * (name == "vllm"),
            self.folder / f"{name}.log",
            healthy=[self._local(word, name) for word in check],
            cwd=self.folder,
            env=environment,
        )

    def _local(self, text, service):
        own = self.ports["vllm" if service == "vllm" else "server"]
        text = re.sub(r"(^|port=|127\.0\.0\.1:)8000\b", rf"\g<1>{own}", text)
        text = re.sub(
            r"(?<=[/@])(postgres|redis|vllm|server):\d+",
            lambda found: f"127.0.0.1:{self.ports[found[1]]}",
            text,
        )
        text = re.sub(
            r"(?<![\w/])(/launch|/documents)", lambda found: str(self._paths[found[1]]), text
        )
        return text.replace("0.0.0.0", "127.0.0.1")


SMALL = [
    *(override for override in tiny.OVERRIDES if not override.startswith("server.")),
    "run.keep_checkpoints=1",
    "train.minibatches=1",
]


def stack_for(tmp_path, corpus, *overrides, players="0"):
    return Stack(
        tmp_path,
        DOCUMENTS=str(corpus.parent),
        SPYRL_OVERRIDES=" ".join([*SMALL, *overrides]),
        PLAYER_GPUS=players,
        TRAINER_GPUS="2,3",
    )


def vllm_service(settings, folder, gpus=1):
    """vLLM by itself, started with the options that `spyrl vllm-config` prints."""
    port, options = free_port(), folder / "vllm.yaml"
    options.write_text(vllm_config(method_of(settings), gpus))
    command = [need_program("vllm", PROJECT / ".venv-vllm/bin"), "serve", "--config", options]
    own = {"VLLM_SERVER_DEV_MODE": "1", "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
    own |= {"VLLM_NO_USAGE_STATS": "1", "VLLM_USE_V2_MODEL_RUNNER": "0"}
    service = Service(
        [*command, "--host", "127.0.0.1", "--port", str(port), "--enforce-eager"],
        folder / f"vllm-{port}.log",
        healthy=[need_program("curl"), "--silent", "--fail", f"http://127.0.0.1:{port}/health"],
        env=os.environ | own | ON_THE_CPU | {"CUDA_VISIBLE_DEVICES": ""},
    )
    service.url = f"http://127.0.0.1:{port}"
    return service


@contextmanager
def vllm_for(settings, folder, gpus=1):
    """A sampler on a vLLM of its own."""
    method = method_of(settings)
    with vllm_service(settings, folder, gpus) as vllm:
        needs = needs_of(method, prompter_for(method))
        players = VllmSampler(vllm.url, settings.config, needs, "run")
        players.url = vllm.url
        yield players
