"""Every way out of a run saves what is sound, and says how it ended."""

# ruff: noqa: F811
import json
import logging
import shlex
import shutil
from dataclasses import replace

import pytest
import torch

from spyrl_server.evaluation.held_out import HeldOut
from spyrl_server.methods.spy.game import SpyGame
from spyrl_server.methods.spy.schedule import Phase
from spyrl_trainer.checkpoint import optimizer_state, weights
from spyrl_trainer.checkpoint.folders import read_state
from spyrl_trainer.launch.display import _line
from spyrl_trainer.monitoring import notices
from tests.chat import chat_server, preferring
from tests.games import learner_of, made_up_game
from tests.hosted import publication
from tests.processes import metrics_of, wait_until
from tests.released import STEPS, call, released  # noqa: F401


def saved(run):
    return [read_state(path).step for path in sorted(run.glob("checkpoints/step-??????"))]


def test_a_judge_that_answers_401_loses_no_update(arguments, call, tmp_path):
    run, key = tmp_path / "run", ["good"]
    more = [
        "run.steps=6",
        "eval.every=5",
        "eval.score=null",
        "train.lr=0.05",
        "train.max_staleness=0",
    ]
    with chat_server(lambda _: 401 if key and metrics_of(run) else preferring(1)) as judge:
        command = ("run", *arguments, *more, f"judge.url={judge.url}")
        assert "answered 401" in call(*command, status=2).err
        assert saved(run) == [5]
        call("report", run)
        assert "stopped on an error, after 5 of 6" in (run / "report.html").read_text()
        before = metrics_of(run)
        key.clear()
        summary = json.loads(call(*command, "--json").out)
    assert metrics_of(run)[:5] == before
    assert summary["verdict"]["ending"] == "The run finished, after 6 updates."


def test_an_error_in_the_servers_half_loses_no_update(arguments, call, tmp_path):
    run = tmp_path / "run"
    rubric = ["reward.source=rubric", "game.mask=0", "train.schedule=performing_only"]

    def rate(message):
        ratings = (f"criterion {number}: {len(message) % 10}" for number in (1, 2, 3))
        return 401 if len(metrics_of(run)) >= 2 else "\n".join(ratings)

    with chat_server(rate) as judge:
        call(
            "run",
            *arguments,
            *rubric,
            "run.steps=99",
            "run.checkpoint_every=99",
            f"judge.url={judge.url}",
            status=2,
        )
    assert saved(run) == [len(metrics_of(run))]


def test_a_score_that_fails_at_the_start_can_be_changed_and_later_cannot(arguments, call, tmp_path):
    (tmp_path / "mine.py").write_text("def score(document, output):\n    return 1 / 0\n")
    own = f"eval.score={tmp_path}/mine.py:score"
    assert "mine.py:score failed" in call("run", *arguments, own, status=2).err
    call("run", *arguments)
    assert "eval.score was" in call("run", *arguments, "eval.score=coverage", status=2).err


def test_games_from_other_weights_move_nothing(settings_with):
    learner = learner_of(settings_with().config)
    before = [each.clone() for each in learner.policy_model.parameters()]
    games = [made_up_game(0), made_up_game(1)]
    silent = [replace(example, advantage=0.0) for example in games[0]]
    for update in (games, [silent, games[1]]):
        assert learner.update(update, max_gap=0.01).logprob_gap > 0.01
        assert all(map(torch.equal, before, learner.policy_model.parameters(), strict=True))


def test_a_stop_for_other_weights_keeps_the_updates_before_it(
    arguments, call, tmp_path, monkeypatch
):
    monkeypatch.setattr("spyrl_trainer.inference.sampler.read_weights", lambda *_: None)
    error = call("run", *arguments, "train.lr=0.01", "train.max_logprob_gap=0.01", status=3).err
    steps = len(metrics_of(tmp_path / "run"))
    assert f"at step {steps + 1} the players' log-probabilities" in error
    assert saved(tmp_path / "run") == [steps]


@pytest.mark.parametrize("damage", ["state.json", "optimizer.json", "exp_avg-*", "missing"])
def test_a_damaged_checkpoint_is_named_with_the_way_on(arguments, call, tmp_path, damage):
    run, command = tmp_path / "run", ("run", *arguments, "run.checkpoint_every=2")
    call(*command)
    last = run / "checkpoints/step-000004"
    copy = shutil.copytree(last, run / "checkpoints/step-4.bak")
    if damage == "missing":
        next(last.glob("weights-*")).unlink()
    else:
        path = next(last.glob(damage))
        path.write_bytes(path.read_bytes()[:-9])
    for refused in (command, ("export", f"{run}@last", tmp_path / "model")):
        error = call(*refused, status=2).err
        assert "step-000004 is cut off or damaged" in error
        assert "the one before, step-000002" in error
    last.rename(last.with_suffix(".damaged"))
    call(*command)
    assert (saved(run), copy.is_dir()) == ([2, 4], True)


def history_of(steps, seconds):
    history = [publication(step, step).update for step in range(1, steps + 1)]
    for update in history:
        update.metrics.seconds, update.metrics.phase = seconds, Phase.DETECTION
    return [update.metrics for update in history]


def test_the_time_left_is_within_the_budget(settings_with):
    method, history = SpyGame(settings_with("run.steps=102")), history_of(2, seconds=60)
    assert _line(method, history, float("inf")).endswith("1:40:00 left")
    assert _line(method, history, 600).endswith("0:10:00 left")


@pytest.mark.parametrize(
    ("steps", "done", "left", "words"),
    [
        (100, 1, 200, "run.max_hours ends the run after update 4"),
        (8, 0, 1e9, "run.steps is 8"),
        (100, 1, 600, None),
    ],
)
def test_a_run_too_short_for_the_performer_is_announced(
    settings_with, caplog, steps, done, left, words
):
    method = SpyGame(settings_with(f"run.steps={steps}", "train.head_start=8"))
    with caplog.at_level(logging.WARNING):
        assert notices.of_budget(method, history_of(done, 60), left) == bool(words)
    assert not words or words in caplog.text


@pytest.mark.parametrize("name", ["full-killed", "adapters-interrupted"])
def test_an_old_run_keeps_its_score_and_is_told_how_to_be_scored_afresh(
    released, call, caplog, name
):
    run = released(name)
    first = (run.path / "held_out/step-000000.jsonl").read_bytes()
    summary = json.loads(call(*run.command, "--json").out)
    held_out = HeldOut(run.path / "held_out")
    assert (run.path / "held_out/step-000000.jsonl").read_bytes() == first
    assert {(e.scored_by, e.format) for e in held_out.evaluations()} == {("overlap", 1)}
    assert (summary["held_out"]["step"], summary["verdict"]["outcome"]) == (STEPS, "cannot tell")
    call("trust", run.path, "--yes")
    call("run", run.path, f"run.steps={STEPS + 1}")
    assert held_out.evaluation(STEPS + 1).scored_by == "overlap"

    advice = next(line for line in caplog.messages if "afresh" in line)
    afresh = json.loads(call(*shlex.split(advice.partition("afresh: spyrl ")[2]), "--json").out)
    assert (afresh["benchmark"], afresh["n"]) == ("quality", summary["held_out"]["documents"])
    assert afresh["difference"]


def test_an_update_goes_on_beside_the_writing_and_does_not_change_it(
    arguments, call, tmp_path, monkeypatch
):
    run, write = tmp_path / "run", optimizer_state.save_file
    every_step = ("run.checkpoint_every=1", "eval.documents=0", "train.max_staleness=0")
    call("run", *arguments, *every_step, "run.steps=1", f"run.dir={tmp_path / 'one'}")

    def after_the_next_update(*given):
        wait_until(lambda: len(metrics_of(run)) == 2, 30)
        write(*given)

    monkeypatch.setattr(optimizer_state, "save_file", after_the_next_update)
    call("run", *arguments, *every_step, "run.steps=2", "run.keep_checkpoints=2")
    ours, alone = (
        [path.read_bytes() for path in sorted(each.glob("checkpoints/step-000001/*.safetensors"))]
        for each in (run, tmp_path / "one")
    )
    assert len(ours) == 3
    assert ours == alone


@pytest.mark.parametrize("module", [optimizer_state, weights], ids=["checkpoint", "weights"])
def test_a_write_that_fails_beside_the_loop_stops_it(
    arguments, call, tmp_path, monkeypatch, module
):
    run, write = tmp_path / "run", module.save_file

    def until_the_disk_fills(*given):
        if len(metrics_of(run)) > 1:
            raise OSError("No space left on device")
        write(*given)

    monkeypatch.setattr(module, "save_file", until_the_disk_fills)
    command = ("run", *arguments, "run.checkpoint_every=2", "train.max_staleness=0", "run.steps=9")
    assert "No space left on device" in call(*command, status=3).err
    monkeypatch.setattr(module, "save_file", write)
    call(*command)
    assert saved(run)[-1] == 9
