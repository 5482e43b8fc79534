"""A task's templates show other fields of a document's row."""

# ruff: noqa: F811

import json

import pytest

import spyrl
from spyrl_server.config.task import load_task
from spyrl_server.corpus.rows import with_row
from spyrl_server.corpus.types import Document
from spyrl_server.sampling.prompts import Prompter
from spyrl_server.sampling.tokenizer import ChatTokenizer
from tests import tiny
from tests.released import call  # noqa: F401

TASK = """
extends: one-sentence
field_bytes: 40
plain: Plainly, {{ row.question }}
perform: In the game, {{ row["question"] }}
match: "{{ output }} Does it answer {{ row.question }}"
"""
QUESTIONS = ["who paid {{ 7 * 7 }}?", "what was built?"]
ROWS = [
    {"text": text, "Question": question, "summary": "They built it."}
    for text in tiny.DOCUMENTS
    for question in QUESTIONS
]


@pytest.fixture
def model(model_of):
    return model_of()


@pytest.fixture
def task(tmp_path):
    (path := tmp_path / "asking.yaml").write_text(TASK)
    return path


@pytest.fixture
def asked(monkeypatch):
    """Each instruction that has been put into a prompt."""
    found, prompt = [], Prompter.prompt

    def noting(self, document, instruction, **options):
        found.append(instruction)
        return prompt(self, document, instruction, **options)

    monkeypatch.setattr(Prompter, "prompt", noting)
    return found


@pytest.mark.parametrize(("source", "lead"), [("game", "In the game,"), ("reader", "Plainly,")])
def test_a_run_shows_each_document_with_its_own_row(model, task, tmp_path, asked, source, lead):
    overrides = [*tiny.OVERRIDES, f"model.name={model}", f"run.dir={tmp_path / 'run'}"]
    overrides += [f"task={task}", f"reward.source={source}", "data.field=text", "eval.documents=4"]
    run = spyrl.run("summarization", [*overrides, "game.ballot=scored"], documents=ROWS)
    for question in QUESTIONS:
        assert f"{lead} {question}" in asked
        assert f"Plainly, {question}" in asked
    asked.clear()
    spyrl.generate(f"{run.path}@last", [{"text": "A mill.", "question": "why?"}], field="text")
    spyrl.evaluate("rouge", ROWS[:1], model=f"{run.path}@last", field="text")
    assert [each for each in asked if "x x" not in each] == [
        "Plainly, why?",
        f"Plainly, {QUESTIONS[0]}",
    ]
    with pytest.raises(spyrl.UserError, match="it has no field question"):
        spyrl.generate(f"{run.path}@last", ["A mill."])


def test_rows_that_cannot_be_shown_are_left_out(call, model, task, tmp_path):
    odd = [{"text": "No question here."}, {"text": "A long one.", "Question": "why? " * 9}]
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS + odd)))
    overrides = [f"model.name={model}", f"task={task}", f"data.paths={file}", "data.field=text"]
    found = json.loads(call("inspect", "summarization", *tiny.OVERRIDES, *overrides, "--json").out)
    assert found["accepted"] == len(ROWS)
    missing, long = (each["reason"] for each in found["rejections"])
    assert "no field question" in missing
    assert "field_bytes, 40" in long
    assert all(QUESTIONS[0] in prompt for prompt in (found["prompts"][k] for k in ("spy", "plain")))
    sides = {(each["text"], each["held_out"]) for each in found["documents"]}
    assert len(sides) == len(tiny.DOCUMENTS)


def test_room_is_kept_for_the_longest_row(model, task):
    loaded = load_task(str(task))
    prompter = Prompter(loaded, loaded.game, ChatTokenizer(str(model)))
    row = with_row(Document("A mill.", "", fields={"question": "\u4e2d" * 13}), loaded).row
    empty = prompter.no_document
    assert len(prompter.about(row).plain(empty)) <= len(prompter.plain(empty))
