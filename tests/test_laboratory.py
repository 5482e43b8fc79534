"""Known truth, through the real server and trainer."""

import json
import re
import shutil

import pytest

from benchmarks import laboratory
from spyrl_server.evaluation.held_out import HeldOut
from tests.chat import chat_server
from tests.processes import games_of, metrics_of, spyrl


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return laboratory.build(tmp_path_factory.mktemp("laboratory"))


@pytest.fixture(scope="module")
def trained(config):
    run = config.with_name("trained")
    return run, laboratory.train(config, run, "eval.every=10", "run.keep_checkpoints=1")


def test_true_quality_rises(trained):
    _, outcome = trained
    assert outcome.after - outcome.before >= 0.15


@pytest.mark.parametrize(
    "recipe",
    [
        "reward.source=reader reward.key_words=0 reward.agreement=0",
        "reward.source=reader reward.reader=0 reward.agreement=0",
        "reward.source=reader reward.reader=0 reward.key_words=0",
        "reward.civilians=ranking train.schedule=paired train.head_start=0",
    ],
    ids=["recovered", "key words", "agreement", "ranking"],
)
def test_each_reward_alone_teaches_the_truth(config, tmp_path, recipe):
    outcome = laboratory.train(config, tmp_path, *recipe.split(), "run.steps=10")
    assert outcome.after - outcome.before >= 0.1


def test_it_stays_flat_when_only_the_detector_learns(config, tmp_path):
    outcome = laboratory.train(config, tmp_path, "train.schedule=detection_only")
    assert outcome.detection > 0.3
    assert outcome.after == pytest.approx(outcome.before, abs=0.005)


def test_harm_stops_the_run_and_the_best_checkpoint_stays(config, tmp_path):
    """Half way, we put a detector in place that prefers invention, and nothing holds it back."""
    command = ["run", config, f"run.dir={tmp_path}", "eval.every=4", "run.keep_checkpoints=1"]
    command += ["train.schedule=performing_only", "run.checkpoint_every=1"]
    model = shutil.copytree(config.with_name("model"), tmp_path.with_name("turncoat"))
    spyrl(*command, f"model.name={model}", "run.steps=12")
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    ids["Yes"], ids["No"] = ids["No"], ids["Yes"]
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    record = json.loads((tmp_path / "run.json").read_text())  # or the swap would be refused
    (tmp_path / "run.json").write_text(json.dumps(record | {"model_files": None}))
    result = spyrl(*command, f"model.name={model}", "run.steps=200", "--json", status=3)

    summary = json.loads(result.stdout)
    best, last = summary["best"]["evaluation"]["step"], summary["step"]
    assert re.search(
        rf"at step {last} the held-out score .* clearly below the start", result.stderr
    )
    verdict = summary["verdict"]
    assert (verdict["outcome"], verdict["evidence"]["step"]) == ("better", best)
    assert f"its held-out score fell, after {last} of 200" in verdict["ending"]
    assert f"The best checkpoint is {summary['best']['path']}" in result.stderr
    assert sorted(p.name for p in tmp_path.glob("checkpoints/*")) == [
        f"step-{step:06}" for step in (best, last)
    ]
    start = laboratory.quality(tmp_path, 0)
    assert laboratory.quality(tmp_path, last) < start < laboratory.quality(tmp_path, best)

    spyrl(*command, f"model.name={model}", "run.steps=200", status=3)
    assert len(metrics_of(tmp_path)) == last
    at_its_end = spyrl(*command, f"model.name={model}", f"run.steps={last}").stdout
    assert f"The run finished, after {last} updates." in at_its_end  # nothing is left to stop
    spyrl(*command, f"model.name={model}", f"run.steps={last + 1}", "eval.stop_on_harm=false")


def test_a_rubric_can_give_the_rewards(config, tmp_path, monkeypatch):
    def rate(message):
        task, answer = (set(part.split()) for part in message.split("The answer:"))
        true = sum(fact in task and fact in answer for kind in laboratory.KINDS for fact in kind)
        return "\n".join(f"criterion {number}: {true}" for number in (1, 2, 3))

    monkeypatch.setenv("SPYRL_JUDGE_KEY", "s3cret")
    with chat_server(lambda m: rate(m) if "The answer:" in m else 400) as judge:
        rubric = ["reward.source=rubric", "game.mask=0", "train.schedule=performing_only"]
        spyrl(
            "run", config, f"run.dir={tmp_path}", *rubric, f"judge.url={judge.url}", "run.steps=12"
        )
    assert laboratory.quality(tmp_path, 12) - laboratory.quality(tmp_path, 0) > 0.1
    assert {request["key"] for request in judge.requests} == {"Bearer s3cret"}
    game = games_of(tmp_path)[0]
    for seat in game["seats"]:
        true = set(seat["output"].split()) & set(game["document"].split())
        assert seat["reward"] == pytest.approx(len(true) / 10)
    assert (game["votes"], metrics_of(tmp_path)[0]["detection_accuracy"]) == ([], None)
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_the_probe_reports_chance_without_a_spy(config):
    probe = ("probe", config, "--games", 300, "--mask", 1, "game.temperature=0.4", "--json")
    found = json.loads(spyrl(*probe, "game.mask=0").stdout)
    without, blank = found["rounds"]
    assert without["detection"]["low"] < found["chance"] < without["detection"]["high"]
    assert blank["detection"]["low"] > found["chance"]
    assert found["verdict"] == "too hard"
    assert blank["civilians_tracked"]["low"] > 0.5
    assert blank["ranks"][0]["rank"] < blank["ranks"][1]["rank"]
    assert found["projection"]["update_seconds"] > 0
    assert "Verdict: too few games" in spyrl("probe", config, "--games", 5).stdout


def test_a_checkpoint_is_evaluated_by_its_run(trained, config, tmp_path):
    run, _ = trained
    texts = config.with_name("documents.jsonl").read_text().splitlines()[:100]
    data = tmp_path / "data.jsonl"
    data.write_text("".join(f'{{"text": {text}, "summary": {text}}}\n' for text in texts))

    def score(model):
        options = ("--task", run / "task.yaml", "--max-tokens", 6, "--temperature", 1, "--json")
        result = spyrl("eval", "rouge", "--data", data, "--model", model, *options)
        return json.loads(result.stdout)["score"]

    assert score(run) > score(f"{run}@start") + 0.15


def test_the_report_needs_nothing_else(trained):
    run, _ = trained
    best = HeldOut(run / "held_out").best_step()
    before, after = (laboratory.quality(run, step, confirming=True) for step in (0, best))
    assert spyrl("report", run).stdout.strip() == str(run / "report.html")
    page = (run / "report.html").read_text()
    assert not re.search(r"<script|<link|src=|url\(", page)
    assert re.search(
        f"<td>Coverage<small>[^<]*</small></td><td>{before:.3f}</td><td>{after:.3f}<", page
    )
    assert f"<p>Better. Step {best} is the best checkpoint. On 1" in page
    assert all(part in page for part in ("Detection accuracy", "A favoured seat", "Example 12"))
