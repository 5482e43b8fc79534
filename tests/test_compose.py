"""What docker-compose.yml promises, as Docker Compose reads it."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from spyrl_server.config.folder import RunFolder
from spyrl_server.config.settings import load_settings
from spyrl_server.errors import UserError
from spyrl_trainer.cli import stack
from tests.services import PROJECT, need_program
from tests.stack import compose_config


def config_of(**variables):
    line = compose_config(**variables)["services"]["trainer"]["environment"]["SPYRL_STACK"]
    name, *overrides = shlex.split(line)
    return load_settings(name, overrides).config


def test_with_no_edits_it_trains_qwen_on_govreport():
    config = config_of()
    assert (config.model.name, config.task) == ("Qwen/Qwen3-4B-Instruct-2507", "summarization")
    assert config.data.paths == ["hf:ccdv/govreport-summarization"]


def test_every_line_of_the_example_env_works():
    lines = re.findall(r"^#([A-Z_]+)=(.*)", (PROJECT / ".env.example").read_text(), re.MULTILINE)
    configs = {value: config_of(**{key: value}) for key, value in lines}
    assert configs["./my-documents"].data.paths == ["/documents"]
    assert {config.task for config in configs.values()} == {
        "summarization",
        "writing",
        "math",
        "questions",
        "programs",
    }
    assert "Qwen/Qwen3-8B" in {config.model.name for config in configs.values()}


def test_only_the_game_server_is_published_and_nothing_piles_up():
    services = compose_config()["services"]
    assert set(services) == {"postgres", "redis", "migrate", "vllm", "server", "trainer"}
    published = [
        (name, port["host_ip"]) for name, s in services.items() for port in s.get("ports", [])
    ]
    assert published == [("server", "127.0.0.1")]
    for service in services.values():
        assert service["logging"]["options"]["max-size"]
        for other, need in service.get("depends_on", {}).items():
            assert need["condition"] != "service_healthy" or "healthcheck" in services[other]
    gpus = []
    for name in ("vllm", "trainer"):
        assert int(services[name]["shm_size"]) >= 2**33
        assert services[name]["deploy"]["resources"]["reservations"]["devices"][0][
            "capabilities"
        ] == ["gpu"]
        gpus += services[name]["environment"]["CUDA_VISIBLE_DEVICES"].split(",")
    assert gpus == list("01234567")


def test_hadolint_passes():
    hadolint = need_program("hadolint", Path(sys.executable).parent)
    subprocess.run([hadolint, *PROJECT.glob("docker/*.Dockerfile")], check=True)


@pytest.fixture
def start_trainer(arguments, monkeypatch):
    """The trainer's container, with ranks that exit at once with some status."""
    monkeypatch.setenv("TRAINER_GPUS", "0")
    monkeypatch.setattr(stack.signal, "signal", lambda *_: None)

    def start_trainer(status):
        monkeypatch.setattr(stack, "launcher", lambda _: [sys.executable, "-c", f"exit({status})"])
        return stack.supervise_trainer(arguments[0], arguments[1:])

    return start_trainer


@pytest.mark.parametrize("status", [0, 2, 3])
def test_an_end_a_mistake_or_a_stop_is_not_restarted(start_trainer, status):
    assert [start_trainer(status) for _ in range(4)] == [0] * 4


def test_a_crash_is_restarted_but_not_after_three_at_one_step(start_trainer, tmp_path, caplog):
    assert [start_trainer(1) for _ in range(3)] == [1, 1, 1]
    (tmp_path / "run/metrics.jsonl").write_text(json.dumps({"step": 1}) + "\n")
    assert [start_trainer(1) for _ in range(3)] == [1, 1, 0]
    assert "crashed 3 times at step 2" in caplog.text
    assert start_trainer(1) == 1  # started by hand, it tries again


def test_an_edit_to_env_makes_vllm_anew():
    """Compose makes a container anew when its service's description has changed."""
    edits = [{}, {"SPYRL_OVERRIDES": "run.dir=runs/second"}, {"SPYRL_CONFIG": "writing"}]
    assert len({json.dumps(compose_config(**each)["services"]["vllm"]) for each in edits}) == 3


def test_the_trainer_does_not_wait_for_a_server_that_has_given_up(arguments, monkeypatch, caplog):
    monkeypatch.setenv("TRAINER_GPUS", "0")
    monkeypatch.setattr(stack.signal, "signal", lambda *_: None)
    monkeypatch.setattr(stack, "launcher", lambda _: ["sh", "-c", "RANK=0 sleep 600; exit 1"])
    RunFolder(load_settings(arguments[0], arguments[1:]).config.run.dir).claim()
    with pytest.raises(UserError), stack.telling_the_trainer(arguments[0], arguments[1:]):
        raise UserError("vLLM serves another model")
    assert stack.supervise_trainer(arguments[0], arguments[1:]) == 0
    assert "since the server has: vLLM serves another model" in caplog.text
