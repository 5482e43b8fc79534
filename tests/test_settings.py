import re
from operator import attrgetter
from pathlib import Path

import pytest

from spyrl_server.config.folder import MAY_CHANGE_ON_RESUME, RunFolder, _flat
from spyrl_server.config.schema import Config
from spyrl_server.config.settings import load_settings
from spyrl_server.errors import UserError
from spyrl_server.files import shipped
from spyrl_trainer.launch.methods import method_of

MANUAL = Path(__file__).parents[1] / "docs" / "configuration.md"


def started(settings):
    folder = RunFolder(settings.config.run.dir)
    folder.claim()
    folder.save(settings)
    return folder


@pytest.mark.parametrize("path", sorted(shipped("configs").glob("*.yaml")), ids=lambda p: p.stem)
def test_every_shipped_config_loads(path):
    assert method_of(
        load_settings(path.stem, ["judge.url=http://127.0.0.1:1"])
    ).config.run.dir == Path("runs", path.stem)


def test_overrides_beat_the_file_which_beats_the_task(tmp_path):
    (tmp_path / "mine.yaml").write_bytes(
        b"\xef\xbb\xbftask: math\r\ngame: {players: 4, voters: 2}\r\n"
    )
    overrides = [
        "game.voters=7",
        "data.paths=[a.jsonl,docs/]",
        "train.lr=1e-5",
        "reward.lambda=0.3",
    ]
    config = load_settings(str(tmp_path / "mine.yaml"), overrides).config
    assert (config.game.mask, config.game.players, config.game.voters) == (0.4, 4, 7)
    assert (config.data.paths, config.train.lr) == (["a.jsonl", "docs/"], 1e-5)
    assert (config.reward.lambda_, config.run.dir) == (0.3, Path("runs/mine"))


def test_a_section_that_is_given_twice_is_refused(tmp_path):
    (tmp_path / "mine.yaml").write_text("game: {players: 4}\ngame: {mask: 0.5}")
    with pytest.raises(UserError, match=r"game is given twice.*line 2"):
        load_settings(str(tmp_path / "mine.yaml"))


def test_the_blank_variant_of_writing():
    settings = load_settings("writing", ["task=writing-blank"])
    assert (settings.task.degradation, settings.config.game.turns) == ("blank", "sequential")
    assert settings.config.game.max_document_tokens == 1024


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("game.player=4", "game.player: unknown key"),
        ("game.players=2", "game.players: Input should be greater than or equal to 3"),
        ("train.lr=.nan", "train.lr"),
        ("game.players", "like game.players=4"),
        ("data.paths=[a", "not valid YAML"),
        ("task=poems", "poems is neither a file nor a shipped task"),
        ("train.schedule=detection_only", "model.policies=separate"),
        ("model.policies=separate", "model.lora_rank"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(UserError, match=re.escape(message)):
        method_of(load_settings("summarization", [override]))


@pytest.mark.parametrize(
    "template", ["{{ nothing }}", "{% if %}", "{{ output.__class__ }}", "Yes?", "{{ 1 / 0 }}"]
)
def test_a_broken_template_is_refused_before_play(tmp_path, template):
    (tmp_path / "mine.yaml").write_text(f"extends: math\nmatch: '{template}'")
    with pytest.raises(UserError, match=r"the task mine: .*`match`"):
        method_of(load_settings("math", [f"task={tmp_path / 'mine.yaml'}"]))


def test_only_listed_keys_may_change_on_resume(settings_with):
    folder = started(settings_with())
    folder.check(settings_with("run.steps=9", "server.port=1"))
    with pytest.raises(UserError, match=r"game\.players was 5 and is now 4\. Use a new run\.dir"):
        folder.check(settings_with("game.players=4"))
    with pytest.raises(UserError, match="the task's perform has changed"):
        folder.check(settings_with("task=math"))


def test_a_moved_run_opens_from_its_own_folder(settings_with, tmp_path):
    moved = started(settings_with("task=writing-blank")).path.rename(tmp_path / "moved")
    for name in (moved, moved / "config.yaml"):
        settings = load_settings(str(name))
        assert settings.config.run.dir == moved
        RunFolder(moved).check(settings)


def test_somebody_elses_files_are_not_written_over(tmp_path):
    (tmp_path / "config.yaml").write_text("mine: true")
    with pytest.raises(UserError, match=r"holds config\.yaml but is no run"):
        RunFolder(tmp_path).claim()


def test_no_credential_is_saved(settings_with):
    folder = started(
        settings_with(
            "server.database_url=postgresql://me:s3cret@db/games?sslmode=require&password=s3cret",
            "judge.url=http://me:s3cret@judge/v1",
            "server.redis_url=redis://:s3cret@queue:6379/0",
        )
    )
    token = folder.token()
    saved = "".join(path.read_text() for path in folder.path.iterdir() if path.name != "token")
    assert "s3cret" not in saved
    assert token not in saved
    assert "postgresql://me@db/games?sslmode=require" in saved
    assert (folder.token(), (folder.path / "token").stat().st_mode & 0o077) == (token, 0)


def test_the_manual_has_every_key_and_marks_those_that_may_change():
    keys = MANUAL.read_text().split("## Keys")[1].split("\n## ")[0]
    rows = dict(re.findall(r"^\| `([\w.]+)`( †)? \|", keys, re.MULTILINE))
    assert set(rows) == set(_flat(Config(run={"dir": "x"}).model_dump())) | {"server.vllm"}
    assert {key for key, mark in rows.items() if mark} == set(MAY_CHANGE_ON_RESUME)


@pytest.fixture(params=["override", "file"])
def given(request, tmp_path):
    """The config that results from one `section.key=text`, on the command line or in a file."""

    def given(override):
        if request.param == "override":
            return load_settings("math", [override]).config
        section, key, text = re.split("[.=]", override, maxsplit=2)
        (tmp_path / "mine.yaml").write_text(f"{section}:\n  {key}: {text}")
        return load_settings(str(tmp_path / "mine.yaml")).config

    return given


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("run.steps=0100", 100),
        ("run.steps=1_000", 1000),
        ("run.dir=2027-01-04", Path("2027-01-04")),
        ("run.dir=2027-13-45", Path("2027-13-45")),
        ("run.dir=007", Path("007")),
        ("judge.model=3.10", "3.10"),
        ("judge.model=null", None),
        ("judge.model='null'", "null"),
        ("model.revision=0123456", "0123456"),
        ("data.field=no", "no"),
        ("data.paths=[on,1.50,12:30]", ["on", "1.50", "12:30"]),
        ("game.think=no", False),
        ("train.lr=1e-5", 1e-5),
        ("train.zero_stage=3", 3),
    ],
)
def test_a_value_is_taken_as_it_was_typed(given, override, value):
    assert attrgetter(override.partition("=")[0])(given(override)) == value


@pytest.mark.parametrize(
    "override", ["run.max_hours=8:00", "run.steps=yes", "train.lr=true", "train.zero_stage=4"]
)
def test_a_value_of_another_kind_is_refused(given, override):
    with pytest.raises(UserError, match=override.partition("=")[0]):
        given(override)


@pytest.mark.parametrize("text", ["#text", "a #1", "*.txt", "&x", "a: b", "!"])
def test_an_override_needs_no_quotes_for_yaml(text):
    assert load_settings("math", [f"data.field={text}"]).config.data.field == text


def test_aliases_and_tags_still_work(tmp_path):
    (tmp_path / "mine.yaml").write_text("train: {lr: &lr !!float 1e-5, <<: {detector_lr: *lr}}")
    assert load_settings(str(tmp_path / "mine.yaml")).config.train.detector_lr == 1e-5


DOUBLING = ", ".join(["&a0 {x: y}", *(f"&a{n + 1} {{<<: [*a{n}, *a{n}]}}" for n in range(40))])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 5000 + "]" * 5000, "nested more than 32 deep"),
        ("&a [*a]", "an alias stands inside"),
        (f"[{DOUBLING}]", "aliases expand to too much"),
        ("{[a]: b}", "a key must be a name"),
        ("[!!timestamp 2027-13-45]", "could not determine a constructor"),
    ],
    ids=["deep", "circular", "doubling", "list-as-key", "tag"],
)
def test_yaml_without_end_is_refused(given, text, message):
    with pytest.raises(UserError, match=message):
        given(f"data.paths=[{text}]")


def test_what_is_saved_reads_the_same(settings_with):
    settings = settings_with("judge.model=3.10", "data.field='null'", "train.lr=1e-7")
    assert load_settings(str(started(settings).path)).config == settings.config


def test_an_address_holds_for_one_start(settings_with):
    exposed = ("server.host=127.0.0.2", "server.public_url=https://spy.example.org")
    run = str(started(settings_with("server.port=8001", *exposed)).path)
    started(load_settings(run, ["server.port=8002", *exposed]))
    server = load_settings(run).config.server
    assert (server.host, server.port, server.public_url) == ("127.0.0.1", 8001, None)

    saved = Path(run, "config.yaml")  # as version 0.1.0 left it
    saved.write_text(saved.read_text().replace("server:\n", "server:\n  host: 127.0.0.2\n"))
    assert load_settings(run).config.server.host == "127.0.0.1"
