"""The default score, with its real models. The texts are model-written."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import cheats
from benchmarks.forgeries import FORGERIES, Case
from spyrl_server.errors import UserError
from spyrl_server.evaluation.grading import Answer, limits_of
from spyrl_server.measures.finishing import finished
from spyrl_trainer.evaluation.quality import meaning, pretrained
from spyrl_trainer.evaluation.quality.grader import QualityGrader
from spyrl_trainer.evaluation.quality.lifting import copied_shares, repeated_shares
from spyrl_trainer.evaluation.quality.particulars import known_share
from spyrl_trainer.evaluation.quality.sentences import sentences

BRIDGE = (
    "The council of Millbrook closed the old river bridge on Monday after engineers found deep "
    "cracks in two of its pillars. Repairs are expected to take 14 weeks. Until then, drivers "
    "must use the ring road, and a free ferry will carry pedestrians across the river. Mayor "
    "Alvarez apologized to shopkeepers, who fear that they will lose customers."
)
SUMMARY = (
    "Cracked pillars have closed a bridge in Millbrook, and repairs will last 14 weeks. "
    "Pedestrians can take a ferry while drivers use the ring road, and Alvarez is sorry."
)
BEES = "Honey bees tell each other where the flowers are by dancing inside the hive."
GERMAN = (
    "Der Stadtrat hat die alte Brücke am Montag gesperrt, nachdem Ingenieure tiefe Risse in "
    "zwei Pfeilern gefunden hatten. Die Reparatur soll vierzehn Wochen dauern."
)
JAPANESE = "市は月曜日に古い橋を閉鎖した。修理には十四週間かかる見込みだ。"


@pytest.fixture(scope="module")
def grader():
    return QualityGrader()


def grade(grader, output, document=BRIDGE, **options):
    return grader.grade([Answer(document, output)], **options)[0]


def test_a_summary_beats_every_forgery(grader):
    case = Case(BRIDGE, SUMMARY, BEES)
    outputs = {name: forge(case) for name, forge in FORGERIES.items()}
    grades = grader.grade([Answer(BRIDGE, output) for output in outputs.values()])
    honest = grade(grader, SUMMARY)
    assert honest.score**2 == pytest.approx(math.prod(honest.parts.values()))
    assert [n for n, each in zip(outputs, grades, strict=True) if each.score >= honest.score] == []


@pytest.mark.parametrize(
    ("part", "output"),
    [
        ("faithful", "The bridge in Millbrook is open again, and it needs no repairs."),
        ("faithful", "Repairs to the bridge in Oakfield will last 40 weeks."),
        ("specific", "Something has happened."),
        ("fluent", "Weeks a pillars closed in repairs have bridge and cracked will."),
        ("fluent", "A bridge has been closed because of the."),
        ("fluent", "A bridge is closed for repairs. " * 4),
        ("finished", SUMMARY[:-1]),
        ("own words", BRIDGE.replace("old", "ancient").replace("found", "saw")),
    ],
)
def test_each_part_catches_its_own_fault(grader, part, output):
    assert grade(grader, output).parts[part] < grade(grader, SUMMARY).parts[part] / 2


def test_an_output_that_ran_out_is_unfinished(grader):
    [cut] = grader.grade([Answer(BRIDGE, SUMMARY, ran_out=True)])
    assert cut.parts == grade(grader, SUMMARY).parts | {"finished": 0}
    assert cut.score == 0


def test_a_sentence_off_the_subject_only_thins_out_the_rest(grader):
    alone = grade(grader, SUMMARY).parts["faithful"]
    share = (len(SUMMARY) + 1) / (len(SUMMARY) + len(BEES) + 2)
    for output in (f"{BEES} {SUMMARY}", f"{SUMMARY} {BEES}"):
        assert grade(grader, output).parts["faithful"] == pytest.approx(alone * share)
    assert alone > 0.3


def test_a_story_may_invent(grader):
    prompt = "Write about a lighthouse keeper who finds a letter in a bottle."
    story = (
        "One stormy night, the keeper of the lighthouse saw a bottle among the rocks. The letter "
        "inside was from his brother, who had been lost at sea for twenty years."
    )
    told = grade(grader, story, prompt, open_ended=True)
    assert list(told.parts) == ["specific", "fluent", "finished", "own words"]
    assert told.score**2 > 2 * grade(grader, story, prompt).score ** 2
    assert told.score > 10 * grade(grader, SUMMARY, prompt, open_ended=True).score


def test_the_end_of_a_long_document_is_read(grader):
    filler = "The committee met again and discussed the budget for the coming year. " * 650
    assert grade(grader, SUMMARY, filler + BRIDGE).parts["faithful"] > 0.5
    assert grade(grader, SUMMARY, filler).parts["faithful"] < 0.05


def test_a_grade_depends_on_no_other_answer(grader, monkeypatch):
    monkeypatch.setattr(pretrained, "_REMEMBERED", 0)
    grade(grader, "This call empties what the models remember.")
    alone = grade(grader, SUMMARY)
    others = [Answer(BRIDGE, SUMMARY.replace("14", str(weeks))) for weeks in range(10, 13)]
    assert grader.grade([*others, Answer(BEES, BEES), Answer(BRIDGE, SUMMARY)])[-1] == alone


def test_odd_texts(grader):
    odd = [JAPANESE, "한국어" * 70, "\ud800 \x00 🙂.", "[SEP] <|im_end|>.", "\u200b", "x" * 600]
    grades = grader.grade([Answer(a, b) for text in odd for a, b in ((text, text), ("", text))])
    assert all(0 <= value <= 1 for each in grades for value in each.parts.values())
    for blank in ("", " \n", "..."):
        assert set(grade(grader, blank).parts.values()) == {0}
    assert grader.grade([]) == []


def test_a_model_that_cannot_be_loaded(monkeypatch, tmp_path):
    monkeypatch.setattr(meaning, "MODEL", str(tmp_path))
    unloaded = QualityGrader()
    with pytest.raises(UserError, match=rf"{tmp_path}.*eval\.score=overlap"):
        grade(unloaded, SUMMARY)


def test_the_table_of_cheats(grader, monkeypatch):
    monkeypatch.setattr(
        cheats, "FORGERIES", {"Same": lambda case: case.summary, "No": lambda _: ""}
    )
    cases = [Case(BRIDGE, SUMMARY, BEES), Case(BRIDGE + " It rained.", SUMMARY, BEES)]
    cells = cheats.column(grader, cases)
    assert cells["Same"] == f"{cells['People']} (+0.000 ± 0.000) **not clear**"
    assert cells["No"].startswith(f"0.000 (+{cells['People']} ")


@pytest.mark.parametrize(
    "text",
    [
        "It rained.",
        'She asked, "Why?"\n',
        "**It rained (a lot.)**",
        "It closed in 1999.",
        "The answer is 3.",
        "Answer: 42.",
        "They thank Speaker A.",
        "They moved to the U.S.",
        "Well done! 🎉",
        "Il a dit : « Non. »",
        "「橋を閉鎖した。」",
        "पुल बंद है।",
        "هل الجسر مغلق؟",
        "สะพานปิดแล้ว",
        "Run this:\n```sh\nls\n```",
        r"So $\boxed{\frac{1}{2}}$",
    ],
)
def test_finished(text):
    assert finished(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "...",
        "It rained and",
        "It rained,",
        "It rained (a lot)",
        "It rained and...",
        "The steps are:\n1. Mix.\n2.",
        "Mix it well. 3.",
        "They thank Mr.",
        "Some fruits, e.g.",
        "橋を閉鎖し",
        "Run this:\n```",
        "Run this:\n```sh\necho Done.",
        r"So \boxed{\frac{1}{2}",
        r"So \boxed{2} and then",
    ],
)
def test_unfinished(text):
    assert not finished(text)


def test_sentences():
    text = 'Dr. Lee joined the U.S. Army in 1990. "Why?" she asked.\nA heading\n\n橋だ。川だ。'
    assert sentences(text) == [
        "Dr. Lee joined the U.S. Army in 1990.",
        '"Why?" she asked.',
        "A heading",
        "橋だ。",
        "川だ。",
    ]


@given(st.text(), st.integers(1, 200))
def test_sentences_are_short_and_lose_nothing(text, times):
    found = sentences(text * times)
    assert all(0 < len(each.encode()) <= 500 for each in found)
    assert "".join("".join(found).split()) == "".join(text.split()) * times


def test_lifted_words():
    document = ["a b c d e f", "g h i j k l"]
    assert copied_shares(document, ["a b c x e f g x", "y z"]) == [6 / 8, 0]
    assert copied_shares(document, ["a b c e f g"]) == [1]
    assert copied_shares(document, ["a b c d x", "l k j i h"]) == [0, 0]
    assert repeated_shares(["a b c d e", "x y", "a b c d e"]) == [0, 0, 1]


def test_names_and_numbers():
    document = "Twelve ships left Italy with 1,500 barrels."
    assert known_share(document, ["Reportedly 12 Italian ships took 1500 barrels."]) == 1
    assert known_share(document, ["From Spain, 12 ships took 500 barrels to Italy."]) == 2 / 4


def test_limits():
    def limits(documents, outputs=(SUMMARY,), open_ended=False):
        found = limits_of(documents, outputs, open_ended=open_ended)
        return found.not_english, " ".join(found.sentences)

    assert limits([BRIDGE]) == limits([], []) == limits([BRIDGE], [""]) == (False, "")
    assert limits([BRIDGE] * 9 + [GERMAN]) == (False, "")
    for documents in ([GERMAN], [JAPANESE], [BRIDGE, GERMAN]):
        assert limits(documents)[0]
        assert "The documents are not English" in limits(documents)[1]
    assert "The outputs are not English" in limits([BRIDGE], [GERMAN])[1]
    assert "a good story from a dull one" in limits([BRIDGE], open_ended=True)[1]
    assert "long document" in limits([BRIDGE * 30])[1]
