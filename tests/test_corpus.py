import json

import pytest
from datasets import Dataset

from spyrl_server.config import DataConfig
from spyrl_server.corpus import check_paths, read_corpus
from spyrl_server.errors import UserError


def texts(path, field=None):
    return [each.text for each in read_corpus(DataConfig(paths=[str(path)], field=field))]


def lines(tmp_path, *records):
    path = tmp_path / "data.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_json_lines_as_people_save_them(tmp_path):
    path = tmp_path / "DATA.JSONL"
    content = (
        '\ufeff{"Text": "a\u2028b"}\r\n\r\n{"text": "c\\r\\nd\\u0000\\ud800"}\r\n{"text": null}'
    )
    path.write_bytes(content.encode())
    assert texts(path) == ["a\u2028b", "c\nd\0\ufffd"]


def test_a_folder_of_text_files(tmp_path, caplog):
    files = {"b.txt": b"\xef\xbb\xbfone\r\ntwo\r\n", "a/c.md": b"three", ".git/d.txt": b"no"}
    for name, content in (files | {"e.png": b"\x89PNG", "empty.txt": b" \n"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    assert texts(tmp_path) == ["three", "one\ntwo"]
    check_paths(DataConfig(paths=[str(tmp_path)]))
    assert f"Leaving out 1 of the files, such as {tmp_path / 'e.png'}" in caplog.text


@pytest.mark.parametrize(
    "record",
    [{"summary": "no", "text": "it"}, {"report": "it", "summary": "no"}, {"id": 1, "body": "it"}],
)
def test_the_evident_field_is_taken(tmp_path, record):
    assert texts(lines(tmp_path, record)) == ["it"]


def test_otherwise_the_candidates_are_named(tmp_path):
    path = lines(tmp_path, {"title": "a", "body": "a long one"})
    with pytest.raises(UserError, match=r"\(title, body\): choose one with data\.field=body"):
        texts(path)
    assert texts(path, "title") == ["a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"text": "a"}\n{"text": ', r"data\.jsonl:2 is not JSON"),
        (b'{"text": "a"}\n{"body": "b"}', r"data\.jsonl:2 has no field text"),
        (b'{"text": 5}', "text is not text"),
        (b"[1]", "is not an object"),
        (b'{"text": "caf\xe9"}', r"data\.jsonl is not UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, message):
    (tmp_path / "data.jsonl").write_bytes(content)
    with pytest.raises(UserError, match=message):
        texts(tmp_path / "data.jsonl")


def test_a_data_set_is_streamed_by_name_config_and_split(tmp_path):
    """A folder in the hub's layout goes through the same loader as the hub itself."""
    card = (
        "---\nconfigs:\n- config_name: '3'\n  data_files:\n  - {split: extra, path: a.parquet}\n---"
    )
    (tmp_path / "README.md").write_text(card)
    Dataset.from_dict({"report": ["one", "", "two", "three"], "summary": ["no"] * 4}).to_parquet(
        tmp_path / "a.parquet"
    )
    data = DataConfig(paths=[f"hf:{tmp_path}:3:extra"], limit=2)
    assert [each.text for each in read_corpus(data)] == ["one", "two"]
    assert list(read_corpus(data, again=True)) == []


def test_a_data_set_that_needs_a_script_is_refused_with_the_cause(tmp_path):
    (tmp_path / f"{tmp_path.name}.py").write_text("raise SystemExit")
    with pytest.raises(UserError, match=r"cannot read the data set.*script"):
        texts(f"hf:{tmp_path}")
