import csv
import gzip
import io
import json
import zipfile
from functools import partial

import docx
import openpyxl
import pytest
from datasets import Dataset
from fpdf import FPDF

from spyrl_server.config.folder import RunFolder
from spyrl_server.corpus import limits, sources_of
from spyrl_server.corpus.types import Document
from spyrl_server.errors import UserError
from spyrl_server.store import open_store
from tests.documents import found_in, write

TEXTS = [
    'A mill, "new"; it turns.\nThen it stops.',
    "磨坊修好了。",
    "أُصلحت الطاحونة",
    "long " * 40_000 + "end",
]
ROWS = [{"id": number, "title": f"No. {number}", "text": text} for number, text in enumerate(TEXTS)]


def read(*paths, **options):
    """The texts, and the rejections."""
    found = found_in(*paths, **options)
    return (
        [item.text for item in found if isinstance(item, Document)],
        [str(item) for item in found if not isinstance(item, Document)],
    )


@pytest.fixture
def file(tmp_path):
    return partial(write, tmp_path)


def table(delimiter=",", header=("id", "title", "text"), above=(), gap=(), columns=slice(None)):
    text = io.StringIO()
    rows = [part for row in ROWS for part in ([*row.values()][columns], *gap)]
    csv.writer(text, delimiter=delimiter).writerows([*above, header[columns], *rows])
    return text.getvalue()


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


SAVED = {
    "clean.csv": table(),
    "bom.CSV": "\ufeff" + table(),
    "semicolons.csv": table(";"),
    "hint.csv": "sep=;\r\n" + table(";"),
    "case.csv": table(header=("ID", "Title", " TEXT ")),
    "title.csv": table(above=[["Report", "", ""], ["Exported on", "May 5", ""], []]),
    "gaps.csv": table(gap=[[], ["", "", ""]]),
    "one-column.csv": table(";", above=[["Our notes"]], columns=slice(2, 3)),
    "tabs.tsv": table("\t"),
    "packed.csv.gz": gzip.compress(table(";").encode()),
    "crlf.jsonl": "\ufeff" + lines(ROWS).replace("\n", "\r\n\r\n"),
    "packed.jsonl.gz": gzip.compress(lines(ROWS).encode()),
    "list.json": json.dumps(ROWS, indent=2),
    "strings.json": json.dumps(TEXTS),
    "wrapped.json": json.dumps({"name": "mine", "data": ROWS}),
    "lines.json": lines(ROWS),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_same_documents(file, name):
    assert read(file(name, SAVED[name])) == (TEXTS, [])


def test_odd_characters_in_json_lines(file):
    content = '{"Text": "a\u2028e\u0301"}\n{"text": "c\\r\\nd\\u0000\\ud800"}'
    assert read(file("data.jsonl", content)) == (["a\u2028é", "c\nd\0\ufffd"], [])


def test_spreadsheets_and_parquet(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Our reports"], [], [None, "id", "Body"], *([None, 1, t] for t in TEXTS[:3])]:
        book.active.append(row)
    book.create_sheet("unused")
    notes = book.create_sheet("notes", 0)
    for row in range(40):
        notes.append([f"note {row}"])
    book.save(tmp_path / "a.xlsx")
    Dataset.from_list(ROWS).to_parquet(tmp_path / "b.parquet")
    left_out = f"{tmp_path}/a.xlsx:notes: this sheet lacks the others' text column"
    assert read(tmp_path) == (TEXTS[:3] + TEXTS, [left_out])


def test_a_folder_in_which_each_file_is_a_document(file, tmp_path):
    file("a.txt", b"\xef\xbb\xbfone\r\ntwo\r\n")
    file("b/c.HTML", "<title>t</title><nav>Home</nav><p>R&amp;D <b>wo</b>rks</p><script>x</script>")
    word = docx.Document()
    word.add_paragraph("Above")
    for cell, text in zip(word.add_table(1, 2).rows[0].cells, "xy", strict=True):
        cell.text = text
    word.add_paragraph("Below")
    word.save(tmp_path / "d.docx")
    for name, text in [("e.pdf", "A printed page"), ("scan.pdf", "")]:
        pdf = FPDF()
        pdf.add_page()
        pdf.set_font("helvetica")
        pdf.text(20, 20, text)
        pdf.output(tmp_path / name)
    for name in (".git/config.txt", "~$d.docx", "empty.md", "photo.png"):
        file(name, " ")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)

    texts, rejections = read(tmp_path)
    assert texts[:1] + texts[2:] == ["one\ntwo", "Above\n\nx | y\n\nBelow", "A printed page"]
    assert texts[1] == "R&D works"
    assert [each.removeprefix(f"{tmp_path}/")[:33] for each in rejections] == [
        "empty.md: it is empty",
        "photo.png: it is a picture, and t",
        "scan.pdf: it has no text, so it m",
    ]
    assert read(tmp_path / "**" / "d.doc*") == (texts[2:3], [])


@pytest.mark.parametrize(
    "record",
    [{"summary": "no", "text": "it"}, {"report": "it", "summary": "no"}, {"id": "1", "note": "it"}],
)
def test_the_evident_field_is_taken(file, record):
    assert read(file("data.jsonl", lines([record]))) == (["it"], [])


def test_otherwise_the_candidates_are_named(file):
    path = file("data.csv", "title,notes\na,a long one")
    assert read(path)[1] == [
        f"{path}: it has 2 text fields (title, notes): choose one with data.field=notes"
    ]
    assert read(path, field="Title") == (["a"], [])


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.jsonl", '{"text": \n{"text": "kept"}', ":1: it is not JSON"),
        ("a.jsonl", '{"text": "kept"}\n{"body": "b"}', ":2: it has no field text"),
        ("a.jsonl", '{"text": 5}\n{"text": "kept"}', ":1: its text is not text"),
        ("a.jsonl", '{"text": null}\n"kept"', ":1: it is empty"),
        ("a.jsonl", b'{"text": "caf\xe9"}', ": it is not UTF-8"),
        ("a.csv", "text\ncafe".encode("utf-16-le"), ": it is not UTF-8"),
        ("a.csv", "id,text\n1,kept\n2,one, and more", ":3: it has more cells than the header"),
        ("a.csv", 'id,text\n1,"never closed\n2,kept', ":2: a quotation mark is out of place"),
        ("a.csv", "text,text\na,b", ": two of its columns are named text"),
        ("a.csv", "The mill was repaired.\nThe inn was sold.", ": it has no header"),
        ("a.docx", "not a zip", ": it cannot be read as .docx"),
        ("a.txt.gz", gzip.compress(b"cut short")[:-9], ": it cannot be read as .txt"),
    ],
)
def test_what_is_bad_is_named_and_the_rest_is_read(file, name, content, reason):
    texts, [rejection] = read(path := file(name, content), file("z.txt", "other"))
    assert rejection.startswith(f"{path}{reason}")
    assert texts == ["kept"] * ("kept" in str(content)) + ["other"]


def test_limits(file, tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(200 * limits.MIB))
    file("bomb.jsonl.gz", gzip.compress(b" " * limits.MIB) * 10_000)
    file("long.txt", "a" * (limits.DOCUMENT_CHARACTERS + 1))
    reasons = [each.partition(": ")[2] for each in read(tmp_path)[1]]
    assert reasons == ["it unpacks to over 200 times its size"] * 2 + [
        "it is over 16,000,000 characters: split it"
    ]


def test_importing_again_adds_only_what_is_new(settings_with, file, database):
    first = file("in/a.jsonl", lines([f"text {n}" for n in range(1200)] + ["text 7", ""]))
    config = settings_with(f"data.paths={first.parent}", *database).config
    folder = RunFolder(config.run.dir)
    folder.claim()
    with open_store(config, folder, writing=True) as store:

        def add():
            result = store.imports.add(sources_of(config.data))
            return result.added, [str(each) for each in store.imports.rejections(limit=9).items]

        listed = [f"{first}:1201: it is a duplicate of {first}:8", f"{first}:1202: it is empty"]
        assert add() == (1200, listed)
        before = list(store.documents.all())
        assert add() == (0, listed)
        file("in/a.jsonl", lines(["new", "text 1"]))
        other = file("in/b.txt", "text 2")
        assert add() == (1, [f"{other}: it is a duplicate of {first}:3"])
        assert list(store.documents.all())[:-1] == before


def test_a_data_set_is_streamed_by_name_config_and_split(tmp_path):
    """A folder in the hub's layout goes through the same loader as the hub itself."""
    card = (
        "---\nconfigs:\n- config_name: '3'\n  data_files:\n  - {split: extra, path: a.parquet}\n---"
    )
    (tmp_path / "README.md").write_text(card)
    Dataset.from_dict({"report": ["one", "", "two", "three"], "summary": ["no"] * 4}).to_parquet(
        tmp_path / "a.parquet"
    )
    assert read(f"hf:{tmp_path}:3:extra", limit=2)[0] == ["one", "two"]


def test_a_data_set_that_needs_a_script_is_refused_with_the_cause(tmp_path):
    (tmp_path / f"{tmp_path.name}.py").write_text("raise SystemExit")
    with pytest.raises(UserError, match=r"cannot read the data set.*script"):
        read(f"hf:{tmp_path}")


@pytest.mark.anyio
async def test_uploads_play_in_the_next_epoch_in_any_script(host):
    texts = ["五月，多佛的面包师修好了磨坊。", "أصلحَ الخبازون الطاحونةَ في شهر أيار"]  # noqa: RUF001
    async with host(
        "data.held_out=0", "train.games_per_step=16", "train.max_staleness=0"
    ) as server:
        await server.begin()
        await server.take(1)  # the first epoch's 14, and 2 of the second
        body = gzip.compress((lines(texts) + " " * 17 * limits.MIB).encode(), compresslevel=0)
        answer = await server.http.post("/api/documents/files?name=a.jsonl.gz", content=body)
        assert answer.json() == {
            "added": 2,
            "rejected": 0,
            "rejections": [],
            "text_fields": [],
            "fields": [{"source": "upload a.jsonl.gz", "taken": "text", "left": []}],
        }
        for step in (1, 2, 3):
            await server.train(step, step)
        games = (await server.games(status="finished"))[:44]
    new = [game for game in games if game["document"] in texts]
    assert len(new) == 2
    for game in new:
        start, end = game["hidden"].values()
        assert game["id"] > 28
        assert 0 < end - start < len(game["document"]) / 2
        view = game["document"][:start] + "[...]" + game["document"][end:]
        assert any(view in prompt for prompt in server.players.prompts["performer"])
