"""`spyrl compare`, and the stop after a relapse, on runs whose scores are written by hand."""

# ruff: noqa: F811
import json

import pytest
from scipy.stats import ttest_rel

import spyrl
from spyrl_server.config.folder import RunFolder
from spyrl_server.config.settings import load_settings
from spyrl_server.errors import UserError
from spyrl_server.evaluation.evaluation import HeldOutOutput, Pair, Scoring, evaluation_of
from spyrl_server.evaluation.held_out import HeldOut
from tests.hosted import publication
from tests.released import call  # noqa: F401

COUNT = 40


def marks(right):
    return [float(number < right) for number in range(COUNT)]


@pytest.fixture
def run_with(tmp_path):
    """Makes a run's folder, in which the policy of each step has so many answers right."""

    def run_with(name, right, *overrides, confirmed=(), scored_by="accuracy", first=0):
        settings = load_settings("r-zero", [f"run.dir={tmp_path / name}", *overrides])
        folder = RunFolder(settings.config.run.dir)
        folder.claim()
        folder.save(settings)
        held_out, scoring = HeldOut(folder.held_out), Scoring(scored_by=scored_by)
        for series, counts in (held_out, right), (held_out.confirmation, confirmed):
            outputs = [
                [
                    HeldOutOutput(document_id=n, document=f"Q{first + n}", output="", score=mark)
                    for n, mark in enumerate(marks(count))
                ]
                for count in counts
            ]
            for step, own in enumerate(outputs):
                pairs = list(map(Pair, outputs[0], own, strict=True))
                series.add(evaluation_of(step, pairs, scoring, {}), own)
        lines = (publication(step, step).update.metrics for step in range(1, len(right)))
        folder.metrics.write_text("".join(each.model_dump_json() + "\n" for each in lines))
        return folder.path

    return run_with


def test_seeds_are_pooled_and_groups_are_paired_by_document(run_with, call, tmp_path):
    runs = [
        run_with("plain-0", [10, 12, 16]),
        run_with("<fast>", [10, 36, 30], "train.lr=1e-4"),
        run_with("plain-1", [10, 14, 20], "run.seed=1", "server.port=1"),
    ]
    found = json.loads(call("compare", *runs, "--checkpoint", "last", "--json").out)
    plain, fast = found["groups"]
    assert [run["score"] for run in plain["runs"]] == [0.4, 0.5]
    assert (plain["score"]["mean"], fast["score"]["mean"]) == pytest.approx((0.45, 0.75))
    pooled = [(a + b) / 2 for a, b in zip(marks(16), marks(20), strict=True)]
    low, high = ttest_rel(marks(30), pooled).confidence_interval()
    assert fast["against_first"]["difference"] == pytest.approx(
        {"mean": 0.3, "low": low, "high": high}
    )
    assert (plain["settings"], fast["settings"]) == ({"train.lr": "1e-05"}, {"train.lr": "0.0001"})
    assert (fast["tokens"], fast["hours"]) == (200, pytest.approx(0.3 / 3600))
    curve = [(point["tokens"], point["score"]) for point in fast["runs"][0]["curve"]]
    assert curve == [(0, 0.25), (100, 0.9), (200, 0.75)]

    table = call("compare", *runs, "--html", tmp_path / "page.html").out
    assert "0.900" in table
    assert "flatters" in table
    page = (tmp_path / "page.html").read_text()
    assert (page.count("<polyline"), "<fast>" in page, "&lt;fast&gt;" in page) == (6, False, True)


def test_a_best_checkpoint_is_scored_on_documents_that_did_not_choose_it(run_with):
    runs = [
        run_with("a", [10, 30, 20], confirmed=[10, 24]),
        run_with("b", [10, 5, 5], "eval.temperature=1", confirmed=[12]),
    ]
    comparison = spyrl.compare(runs)
    assert [(g.runs[0].step, g.score.mean) for g in comparison.groups] == [(1, 0.6), (0, 0.3)]
    assert comparison.notes[1:] == [
        "The models were not asked alike: the runs differ in eval.temperature."
    ]


def test_it_says_when_runs_cannot_be_compared(run_with):
    first = run_with("first", [10, 20])
    others = {
        "is scored by accuracy, and .* by code": run_with("code", [10, 20], scored_by="code"),
        "not scored on the same": run_with("other", [10, 20], first=COUNT),
        "no held-out score of a trained model": run_with("new", [10]),
        "two different runs": first,
    }
    for words, other in others.items():
        with pytest.raises(UserError, match=words):
            spyrl.compare([first, other])
    partly = spyrl.compare(
        [first, run_with("partly", [10, 20], "run.seed=1", first=15)], checkpoint="last"
    )
    assert partly.notes[1:] == ["Only 25 of up to 40 documents were scored in every run."]


def test_a_clear_fall_from_the_best_is_a_relapse_even_above_the_start(run_with):
    held_out = HeldOut(RunFolder(run_with("run", [10, 36, 34, 18])).held_out)
    assert (held_out.relapse(1), held_out.relapse(2)) == (None, None)
    assert (held_out.relapse(3).before, held_out.relapse(3).after) == (0.9, 0.45)
