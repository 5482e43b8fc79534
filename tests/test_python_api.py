"""The Python API, as a script or a notebook calls it."""

import _thread
import asyncio
import logging
import signal
import subprocess
import sys
import threading
from statistics import fmean

import nbformat
import pytest
from datasets import Dataset
from nbclient import NotebookClient

import spyrl
from tests import tiny
from tests.processes import metrics_of, started, wait_until
from tests.services import PROJECT


@pytest.fixture
def small(arguments):
    return [*arguments[1:], "run.steps=2"]


def length(document, output):
    return len(output) / len(document)


def test_a_run_leaves_the_callers_process_as_it_was(small, capsys, tmp_path):
    async def share_of_spaces(_document, output):
        return output.count(" ")

    async def in_a_notebook():
        rewards = [length, (share_of_spaces, -2)]
        return spyrl.run("summarization", small, rewards=rewards, documents=tiny.DOCUMENTS)

    def process():
        loggers = logging.getLogger(), logging.getLogger("spyrl")
        handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
        return handlers, [(each.level, list(each.handlers)) for each in loggers]

    before = process()
    run = asyncio.run(in_a_notebook())
    assert (process(), capsys.readouterr().out) == (before, "")

    games, again = list(run.games()), spyrl.open(run)
    assert (list(again.games()), again.verdict()) == (games, run.summary.verdict)
    for game in games:
        for seat in game.seats:
            expected = length(game.document, seat.output), -2 * seat.output.count(" ")
            assert (seat.terms["length"], seat.terms["share_of_spaces"]) == expected
            assert seat.reward == pytest.approx(sum(seat.terms.values()))
    first = [seat.terms["length"] for g in games if g.trained_in == [1] for seat in g.seats]
    assert run.metrics()[0].figures["performer reward: length"] == pytest.approx(fmean(first))
    assert "Performer reward: length" in run.report()

    exported = spyrl.export(run, tmp_path / "model", checkpoint=2)
    texts = [tiny.DOCUMENTS[1], tiny.DOCUMENTS[0], tiny.DOCUMENTS[1]]
    written = [each.output for each in spyrl.generate(f"{run.path}@last", texts)]
    assert written[0] == written[2] != written[1]
    assert (exported.step, (exported.path / "model.safetensors").is_file()) == (2, True)


def test_a_resume_needs_the_same_functions_and_documents(small, tmp_path):
    given = {"rewards": [length], "documents": Dataset.from_dict({"body": tiny.DOCUMENTS})}
    spyrl.run("summarization", small, **given)
    assert len(spyrl.run("summarization", [*small, "run.steps=3"], **given).metrics()) == 3
    for change, words in [
        ({"rewards": []}, "reward.terms was"),
        ({"rewards": [(length, 2)]}, "reward.terms was"),
        ({"documents": tiny.DOCUMENTS[1:]}, "data.paths was"),
    ]:
        with pytest.raises(spyrl.UserError, match=words):
            spyrl.run("summarization", small, **given | change)
    with pytest.raises(spyrl.UserError, match="given length from Python"):
        spyrl.run(tmp_path / "run")
    with started("serve", tmp_path / "run", log=(log := tmp_path / "log")):
        wait_until(lambda: "The page is at" in log.read_text())


def test_ctrl_c_saves_the_run_and_is_raised(small, tmp_path):
    def interrupt():
        wait_until(lambda: metrics_of(tmp_path / "run"))
        _thread.interrupt_main()

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        spyrl.run("summarization", [*small, "run.steps=9999", "run.checkpoint_every=9999"])
    run = spyrl.open(tmp_path / "run")
    assert "was interrupted" in run.verdict().ending
    assert max(run.path.glob("checkpoints/*")).name == f"step-{len(run.metrics()):06}"


def test_rows_and_outputs_can_be_lists():
    rows = [{"text": "The mill was sold.", "summary": "A mill was sold."}] * 2
    found = spyrl.evaluate("rouge", rows, outputs=["A mill was sold.", "Nothing"])
    assert (found.score, found.n) == (0.5, 2)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"rewards": length}, "takes a list"),
        ({"rewards": [3]}, "neither a function nor"),
        ({"method": length}, "must be a subclass"),
        ({"documents": {"train": ["A text."]}}, "one split of a data set"),
        ({"documents": []}, "no usable documents"),
    ],
)
def test_a_mistake_is_named(small, given, words):
    with pytest.raises(spyrl.UserError, match=words):
        spyrl.run("summarization", small, **given)


def test_no_output_can_slip_to_another_document(model_of):
    with pytest.raises(spyrl.UserError, match="cannot be used"):
        spyrl.generate(model_of(), ["A text.", " ", "Another."])


def test_importing_loads_nothing_and_every_name_is_there():
    check = "import sys, spyrl; assert not {'pydantic', 'spyrl_server'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
    assert sorted(spyrl.__all__) == [name for name in dir(spyrl) if not name.startswith("_")]
    assert all(callable(getattr(spyrl, name)) for name in spyrl.__all__)


def test_the_example_notebook_runs(tmp_path):
    notebook = nbformat.read(PROJECT / "examples/notebook.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    printed = "".join(
        out.get("text", "") for cell in notebook.cells for out in cell.get("outputs", [])
    )
    assert "step 2 of 2" in printed
    assert "'performer reward: names_the_town'" in printed
