import json

import pytest
from rouge_score.rouge_scorer import RougeScorer

from spyrl_server.errors import UserError
from spyrl_trainer.evaluation import questions, scoring
from tests.chat import by_merit, chat_server, preferring
from tests.processes import spyrl


@pytest.fixture
def file(tmp_path):
    def file(name, rows):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / name

    return file


def outputs(*texts):
    return [{"output": text} for text in texts]


def evaluate(*arguments):
    return json.loads(spyrl("eval", *arguments, "--json").stdout)


def test_rouge_is_rouge_scores(file):
    pairs = [("The mills were repaired.", "a mill was repaired"), ("Dover grew.", "It shrank")]
    data = file("data.jsonl", [{"report": "Long.", "summary": gold} for gold, _ in pairs])
    given = file("outputs.jsonl", outputs(*(output for _, output in pairs)))
    found = evaluate("rouge", "--data", data, "--outputs", given)
    scorer = RougeScorer(["rougeL"], use_stemmer=True)
    assert found["score"] == sum(scorer.score(*pair)["rougeL"].fmeasure for pair in pairs) / 2 > 0
    assert found["n"] == 2
    assert scoring.rouge_l("面包师修磨坊", "修磨坊") == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("row", "right", "wrong"),
    [
        ({"question": "?", "answer": "So 5.\n#### 1,250"}, "It is $1250.", r"1250? No: \boxed{5}"),
        ({"question": "?", "answer": "#### -3"}, "From 7 we get\n#### -3", "#### 3"),
        ({"problem": "?", "answer": r"\frac{1}{2}"}, r"$\boxed{0.5}$", r"$\boxed{2}$"),
        ({"problem": "?", "solution": r"So $\boxed{2\sqrt2}$."}, r"\boxed{\sqrt{8}}", ""),
    ],
)
def test_math_layouts(row, right, wrong):
    gold = questions.problem(row, None).answer
    assert (scoring.same_answer(gold, right), scoring.same_answer(gold, wrong)) == (1, 0)


@pytest.mark.parametrize(
    ("output", "right"),
    [
        (r"Not \boxed{A} but \boxed{\text{(C)}}", True),
        ("The answer is (C).", True),
        ("**Answer:** C", True),
        ("C. Because of the heat", True),
        ("Answer: C. The answer is A bit odd, I know.", True),
        ("The answer is Carbon.", False),
        ("Can it be B?", False),
        (r"C is wrong. \boxed{D}", False),
    ],
)
def test_reading_a_letter(output, right):
    assert scoring.same_letter("C", output) == right


def test_choice_layouts(tmp_path):
    row = {"question": "Which?", "options": list("stuvwxyz12"), "answer": "J", "answer_index": 9}
    assert questions.choice(row, None).text.endswith("I. 1\nJ. 2")
    header = "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3\n"
    (tmp_path / "gpqa.csv").write_text(header + "".join(f"Q{n}?,yes,a,b,c\n" for n in range(30)))
    found = questions.read_rows(
        str(tmp_path / "gpqa.csv"), lambda r: questions.choice(r, None), None
    )
    assert all(f"{each.answer}. yes" in each.text for each in found)
    assert {each.answer for each in found} == set("ABCD")
    with pytest.raises(UserError, match=r"gpqa\.csv:2: it has no summary or abstract"):
        questions.read_rows(
            str(tmp_path / "gpqa.csv"), lambda r: questions.summary(r, "Question"), 1
        )


def test_outputs_must_match_the_data(file):
    data = file("data.jsonl", [{"question": "?", "answer": "1"}] * 2)
    result = spyrl(
        "eval", "math", "--data", data, "--outputs", file("o.jsonl", outputs("1")), status=2
    )
    assert "has 1 outputs, and" in result.stderr


def test_an_interrupted_evaluation_of_a_url_goes_on(file):
    data = file("data.jsonl", [{"question": f"Say {n}.", "answer": f"#### {n}"} for n in range(4)])
    broken = {"Say 3"}

    def answer(message):
        said = message.split("\n")[1][:5]
        return 400 if said in broken else rf"<think>\boxed{{9}}</think>\boxed{{{said[4:]}}}"

    with chat_server(answer, models=("a", "b")) as server:
        command = ("math", "--data", data, "--model", f"{server.url}#b")
        assert "answered 400" in spyrl("eval", *command, status=2).stderr
        broken.clear()
        assert evaluate(*command)["score"] == 1
        assert [request["model"] for request in server.requests] == ["b"] * 5
        evaluate(*command)  # by now the URL may serve other weights
        assert len(server.requests) == 9
        assert "name one of the models" in spyrl("eval", *command[:-1], server.url, status=2).stderr


@pytest.fixture
def judged(file):
    data = file("data.jsonl", [{"prompt": f"Story {n}"} for n in range(4)])
    ours = file("ours.jsonl", outputs("good 3", "good 3", "good 1", "good 2"))
    theirs = file("theirs.jsonl", outputs(*["good 2"] * 4))
    files = ("--data", data, "--outputs", ours, "--against-outputs", theirs)
    return lambda server: evaluate("judge", *files, "--judge-url", server.url)


def counts(result):
    return {(e["wins"], e["ties"], e["losses"]) for e in result["dimensions"].values()}


def test_a_judge_that_prefers_the_first_answer_yields_only_ties(judged):
    with chat_server(lambda _: preferring(1)) as server:
        found = judged(server)
    assert (counts(found), found["score"], len(found["dimensions"])) == ({(0, 4, 0)}, 0.5, 5)


def test_a_win_and_a_tie_make_a_win(judged):
    with chat_server(lambda m: preferring(1 if "1:\n> good 3" in m else "tie")) as server:
        assert counts(judged(server)) == {(2, 2, 0)}


def test_failed_calls_are_counted_and_only_they_are_made_again(judged):
    fair, failing = by_merit(lambda text: text), [True]

    def answer(message):
        unreadable = failing and "Story 0" in message and "1:\n> good 3" in message
        return "overall: 1 or 2" if unreadable else fair(message)

    with chat_server(answer) as server:
        found = judged(server)
        assert (counts(found), found["n"], found["failed"]) == ({(1, 1, 1)}, 3, 1)
        failing.clear()
        server.requests.clear()
        assert counts(judged(server)) == {(2, 1, 1)}
        assert len(server.requests) == 1
