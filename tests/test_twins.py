"""Near twins, and the versions of a file, stay on one side of the held-out split."""

import errno
from contextlib import contextmanager
from random import Random
from string import ascii_lowercase

import numpy as np
import pytest

from spyrl_server.config.folder import RunFolder
from spyrl_server.corpus import demo, sources_of
from spyrl_server.corpus.scratch import FirstHolders
from spyrl_server.corpus.sketches import distances, sketches_of
from spyrl_server.corpus.twins import Twins
from spyrl_server.corpus.types import Document
from spyrl_server.errors import UserError
from spyrl_server.store import open_store
from spyrl_server.store.tables import documents
from spyrl_trainer.launch.importing import import_documents
from tests.test_corpus import lines

ITEMS = demo.reports()[:100]
CYRILLIC = {ord(letter): 0x430 + at for at, letter in enumerate(ascii_lowercase)}


def words(seed, count):
    random = Random(seed)
    return " ".join("".join(random.choices(ascii_lowercase, k=5)) for _ in range(count))


@pytest.fixture
def run(settings_with, tmp_path):
    """`with run(overrides...) as store` starts the run again, and reads the folder `in`."""
    (tmp_path / "in").mkdir()

    @contextmanager
    def run(*overrides):
        given = f"data.paths={tmp_path / 'in'}", "data.held_out=0.5", *overrides
        config = settings_with(*given).config
        folder = RunFolder(config.run.dir)
        folder.claim()
        with open_store(config, folder, writing=True) as store:
            import_documents(sources_of(config.data), store)
            yield store

    return run


def sides(store, texts):
    side = {each.text: each.held_out for each in store.documents.all()}
    return [side[text] for text in texts]


def about_half(held_out):
    return abs(sum(held_out) - len(held_out) / 2) < 1.5 * len(held_out) ** 0.5  # three deviations


CHANGES = {
    "white space": lambda text: text.replace(" ", "\n\u00a0"),
    "case": str.upper,
    "punctuation": lambda text: "“" + text.replace(".", "!") + "”",
    "a word": lambda text: text.replace(" days", " weeks"),
    "a header": lambda text: f"From our reporter, page 2\n{text}",
    "a footer": lambda text: f"{text}\nAll rights reserved.",
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("script", [{}, CYRILLIC], ids=["latin", "cyrillic"])
def test_near_twins_stay_on_one_side(run, tmp_path, change, script):
    first = [text.lower().translate(script) for text in ITEMS]
    twins = [CHANGES[change](text.lower()).translate(script) for text in ITEMS]
    if change == "case":
        twins = [text.upper() for text in first]
    (tmp_path / "in/a.jsonl").write_text(lines(first + twins))
    with run() as store:
        assert sides(store, twins) == sides(store, first)
        assert about_half(sides(store, first))


def test_long_documents_under_another_header_and_footer(run, tmp_path):
    first, twins = (
        [f"{words(-n - copy, 60)}\n{words(n, 900)}\n{words(-n - copy - 50, 60)}" for n in range(40)]
        for copy in (100, 200)
    )
    (tmp_path / "in/a.jsonl").write_text(lines(first + twins))
    with run() as store:
        assert sides(store, twins) == sides(store, first)


def test_a_file_or_row_that_is_written_anew_keeps_its_side(run, tmp_path, database):
    found = []
    for version in (0, 100):
        texts = [words(version + n, 30) for n in range(40)]
        for number, text in enumerate(texts[:20]):
            (tmp_path / f"in/{number}.txt").write_text(text)
        (tmp_path / "in/rows.jsonl").write_text(lines(texts[20:]))
        with run(*database) as store:
            found.append(sides(store, texts))
    assert found[0] == found[1]
    assert about_half(found[0])


def test_an_edited_row_keeps_its_side_when_the_rows_move(run, tmp_path):
    edited = [CHANGES["a word"](text) for text in ITEMS]
    for texts in (ITEMS, edited[::-1]):
        (tmp_path / "in/a.jsonl").write_text(lines(texts))
        with run() as store:
            found = sides(store, ITEMS + texts)
    assert found[:100] == found[100:][::-1]


def test_the_twin_of_a_held_out_file_is_not_trained_on(run, tmp_path, caplog):
    twins = [CHANGES["a word"](text) for text in ITEMS[:30]]
    (tmp_path / "test.jsonl").write_text(lines(ITEMS[:30]))
    (tmp_path / "in/a.jsonl").write_text(lines(twins + ITEMS[30:]))
    with run(f"data.held_out_paths={tmp_path / 'test.jsonl'}") as store:
        assert sides(store, ITEMS + twins) == [True] * 30 + [False] * 70 + [True] * 30
    assert "30 documents went to the side of a near twin" in caplog.text


def test_a_full_temporary_folder_is_named(run, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "the disk is full")

    monkeypatch.setattr(Twins, "add", full)
    with run() as store, pytest.raises(UserError, match=r"disk is full.*TMPDIR"):
        store.documents.add(Document("A text.", "a.txt"))


@pytest.mark.anyio
async def test_uploads_follow_their_twins(host):
    async with host("data.held_out=0.5") as server:
        pasted, filed = ([CHANGES[how](t) for t in ITEMS[:14]] for how in ("case", "a word"))
        for text in pasted:
            await server.http.post("/api/documents", json={"text": text})
        await server.http.post("/api/documents/files?name=a.jsonl", content=lines(filed))
        assert sides(server.store, pasted + filed) == sides(server.store, ITEMS[:14]) * 2
        for text in ITEMS[20:60]:
            await server.http.post("/api/documents", json={"text": text})
        assert about_half(sides(server.store, ITEMS[20:60]))


def test_a_new_twin_follows_the_side_that_was_stored(run, tmp_path):
    (tmp_path / "in/a.jsonl").write_text(lines(ITEMS))
    with run() as store, store.database.write() as rows:
        rows.run(rows.update(documents).values(held_out=documents.c.id <= 10))
    twins = [CHANGES["a footer"](text) for text in ITEMS]
    (tmp_path / "in/b.jsonl").write_text(lines(twins))
    with run() as store:
        assert sides(store, ITEMS + twins) == ([True] * 10 + [False] * 90) * 2


def test_documents_that_were_never_committed_are_forgotten(run):
    with run() as store:
        with pytest.raises(ZeroDivisionError), store.database.write() as rows:  # noqa: PT012
            store.documents.add_to(rows, [Document(words(n, 30), f"{n}") for n in range(40)])
            raise ZeroDivisionError
        twins = [CHANGES["case"](words(n, 30)) for n in range(40)]
        expected = [Document(text, "").digest[0] < 128 for text in twins]
        for text in twins:
            store.documents.add(Document(text, text))
        assert sides(store, twins) == expected


def test_the_sides_do_not_depend_on_the_batches_or_on_who_sketches_them(run, tmp_path, monkeypatch):
    texts = ITEMS + [CHANGES["a footer"](text) for text in ITEMS]
    (tmp_path / "in/a.jsonl").write_text(lines(texts + ITEMS[:9] + [words(0, 30)]))
    with run() as store:
        at_once = sides(store, texts)
    monkeypatch.setattr("spyrl_server.store.imports._BATCH_DOCUMENTS", 7)
    with run(f"run.dir={tmp_path / 'other'}") as store:
        assert sides(store, texts) == at_once == at_once[:100] * 2
        assert store.imports.rejected() == 9


def test_the_index_of_keys_agrees_with_a_dictionary_as_it_grows():
    random, index, expected = np.random.default_rng(0), FirstHolders(), {}
    pool = random.integers(2**64, size=30_000, dtype=np.uint64)
    for start in range(0, 60_000, 3000):
        keys, numbers = random.choice(pool, 3000), np.arange(start, start + 3000, dtype=np.uint32)
        firsts = list(map(expected.setdefault, keys.tolist(), numbers.tolist(), strict=True))
        assert index.add(keys, numbers).tolist() == firsts


@pytest.mark.parametrize(("count", "error"), [(1, 0), (15, 0), (2000, 0.1)])
def test_a_distance_is_that_of_the_texts_sets_of_runs(count, error):
    texts = [f"{words(0, 2 * count)} {words(seed, count)}" for seed in (1, 2)]
    letters = [text.replace(" ", "") for text in texts]
    one, other = ({each[at : at + 12] for at in range(len(each) - 11)} for each in letters)
    samples = sketches_of(texts).samples
    exact = len(one ^ other) / len(one | other)
    assert distances(samples[:1], samples[1:])[0] == pytest.approx(exact, abs=error + 1e-9)


def test_the_demo_is_split_by_its_hashes(run):
    with run("data.paths=spyrl:demo") as store:
        moved = [
            d for d in store.documents.all() if d.held_out != (Document(d.text, "").digest[0] < 128)
        ]
    assert len(moved) <= 4


@pytest.mark.parametrize("own_words", [2, 30])
def test_documents_that_share_a_long_template_are_not_all_twins(run, tmp_path, own_words):
    texts = [f"{words(-1000, 300)} {words(n, own_words)}" for n in range(400)]
    twins = [text.upper() for text in texts]
    (tmp_path / "in/a.jsonl").write_text(lines(texts + twins))
    with run() as store:
        assert about_half(sides(store, texts))
        assert sides(store, twins) == sides(store, texts)
