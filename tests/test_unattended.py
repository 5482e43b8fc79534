import json
import re
import resource
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from spyrl_server.config.folder import RunFolder
from spyrl_server.config.schema import CollapseConfig
from spyrl_server.errors import UserError
from spyrl_server.methods.spy.game import SpyGame
from spyrl_server.methods.spy.schedule import Phase
from spyrl_trainer.checkpoint.disk import check_room
from spyrl_trainer.model.adapters import trained_parameters
from spyrl_trainer.monitoring.collapse import collapse
from tests.games import learner_of, roles_of
from tests.hosted import publication
from tests.processes import SPYRL, assert_books_balance, metrics_of, spyrl, started, wait_until


def test_sigterm_saves_and_the_time_budget_spans_restarts(arguments, tmp_path):
    run, log = tmp_path / "run", tmp_path / "log"
    command = (
        "run",
        *arguments,
        "run.steps=99999",
        "run.checkpoint_every=99999",
        "eval.every=9999",
    )
    with started(*command, log=log) as process:
        wait_until(lambda: len(metrics_of(run)) > 2)
        process.terminate()
        assert process.wait(60) == 0
    steps, spent = len(metrics_of(run)), json.loads((run / "clock.json").read_text())["seconds"]
    assert max(run.glob("checkpoints/*")).name == f"step-{steps:06}"

    assert "run.max_hours is spent" in spyrl(*command, f"run.max_hours={spent / 3600:.9f}").stdout
    assert len(metrics_of(run)) == steps
    summary = json.loads(spyrl(*command, f"run.max_hours={(spent + 8) / 3600}", "--json").stdout)
    assert summary["held_out"]["step"] == summary["step"] > steps


def test_curves_and_logs_hold_no_secret(arguments, tmp_path, monkeypatch, redis):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    run, url = tmp_path / "run", f"{redis.url}".replace("://", "://default:s3cret@")
    result = spyrl("run", *arguments, "run.wandb_project=tests", f"server.redis_url={url}")
    token = (run / "token").read_text()
    assert token in result.stderr
    for path in run.rglob("*"):
        if path.is_file() and path.name != "token":
            assert not re.search(f"s3cret|{re.escape(token)}".encode(), path.read_bytes()), path

    lines = [json.loads(line) for line in (run / "logs" / "run.jsonl").read_text().splitlines()]
    losses = [line["loss"] for line in metrics_of(run)]
    assert [line["loss"] for line in lines if "loss" in line] == losses
    board = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.value for event in board.Scalars("train/loss")] == pytest.approx(losses)
    assert [event.step for event in board.Scalars("held_out/score")] == [0, 4]
    assert b"detection_accuracy" in next(run.glob("wandb/offline*/*.wandb")).read_bytes()


def history(*changes):
    calm = {"kl": 0.1, "empty_rate": 0.0, "phase": Phase.PERFORMING}
    return [
        publication(step, step).update.metrics.model_copy(update=calm | change)
        for step, change in enumerate(changes, 1)
    ]


@pytest.mark.parametrize(
    ("sign", "count", "words"),
    [
        ({"kl": 9.0}, 3, "KL"),
        ({"empty_rate": 0.8}, 3, "empty"),
        ({"grad_norm": None}, 3, "finite"),
        ({"games_without_signal": 3}, 20, "signal"),
    ],
)
def test_collapse_is_a_sign_that_lasts(settings_with, sign, count, words):
    outline = SpyGame(settings_with()).outline
    nearly = [sign] * (count - 1)
    assert collapse(history(*nearly, {}, *nearly), CollapseConfig(), outline) is None
    found = collapse(history({}, *nearly, sign), CollapseConfig(), outline)
    assert found.since == 2
    assert words in found.description


def test_collapse_stops_the_run_at_the_last_good_checkpoint(arguments, tmp_path):
    command = ("run", *arguments, "run.checkpoint_every=1", "run.keep_checkpoints=4")
    spyrl(*command, "run.steps=6", "train.max_staleness=0")
    limit = max(
        line["kl"] for line in metrics_of(tmp_path / "run") if line["phase"] == "performing"
    )
    rest = ("run.steps=500", "train.max_staleness=0", f"train.collapse.kl={1.5 * limit}")
    error = spyrl(*command, *rest, "eval.every=999", status=3).stderr
    since = int(re.search(r"since step (\d+), the KL", error)[1])
    good = tmp_path / "run" / "checkpoints" / f"step-{since - 2:06}"
    assert f"The last good checkpoint is {good}" in error
    assert good.is_dir()
    assert "since step" in (tmp_path / "run" / "logs" / "run.jsonl").read_text().splitlines()[-1]


def test_a_write_that_fails_in_a_checkpoint_leaves_the_one_before(arguments, tmp_path):
    """A limit on a file's size lets bf16 weights through, and stops fp32 masters half way."""
    wide = ("model.dtype=bfloat16", "eval.documents=0")
    command = ["run", *arguments, *wide, "run.checkpoint_every=1", "run.keep_checkpoints=1"]
    command += ["model.lora_rank=4096", "model.lora_targets=[q_proj,o_proj]", "train.lr=1e-6"]
    spyrl(*command, "run.steps=1")
    result = subprocess.run(
        [SPYRL, *command],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000,) * 2),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 3, result.stderr
    assert re.search(r"cannot write \S+step-000002 .*Earlier checkpoints are intact", result.stderr)
    assert "Resuming after step 1." in spyrl(*command).stderr
    assert_books_balance(tmp_path / "run", 4, 3)


@pytest.mark.parametrize("overrides", [(), ("model.policies=separate", "model.lora_rank=4")])
def test_the_disk_is_checked_first(settings_with, tmp_path, monkeypatch, overrides):
    config = settings_with(*overrides).config
    count = trained_parameters(config.model, roles_of(config))
    assert count == sum(
        each.numel() for each in learner_of(config).policy_model.all_trained.values()
    )
    RunFolder(tmp_path).claim()
    check_room(config, roles_of(config), RunFolder(tmp_path))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=36 * count))
    with pytest.raises(UserError, match=r"make room, or lower run\.keep_checkpoints"):
        check_room(config, roles_of(config), RunFolder(tmp_path))
