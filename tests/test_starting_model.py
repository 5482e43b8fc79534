"""A run stays tied to the files of the model that it began with."""

import json
import os
import shutil

import pytest
from huggingface_hub import constants

from spyrl_server.config import starting_model
from spyrl_server.config.folder import RunFolder
from spyrl_server.config.settings import load_settings
from spyrl_server.errors import UserError
from spyrl_server.methods.spy.game import SpyGame
from spyrl_server.sampling.vllm.options import check_server, launch_options
from spyrl_trainer.checkpoint.model_reference import reference_to
from spyrl_trainer.launch.players import prompter_for
from spyrl_trainer.launch.serving import vllm_config
from tests.games import needs_of_game
from tests.test_settings import started

FIRST, SECOND = "a" * 40, "b" * 40


@pytest.fixture
def model(model_of, tmp_path):
    return shutil.copytree(model_of(), tmp_path / "model")


def change_a_byte(path):
    """In the middle, with the size and the date as they were."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("name", ["model.safetensors", "chat_template.jinja", "tokenizer.json"])
def test_a_changed_file_is_refused_by_name(settings_with, model, name):
    settings = settings_with(f"model.name={model}")
    folder = started(settings)
    change_a_byte(model / name)
    folder.save(settings)  # as at the end of a run
    for opening in (lambda: folder.check(settings), lambda: reference_to(f"{folder.path}@start")):
        with pytest.raises(UserError, match=rf"has changed since the run began \({name}\)"):
            opening()
    change_a_byte(model / name)
    assert reference_to(f"{folder.path}@start").model.name == str(model)


def test_a_copy_is_the_same_model_and_is_read_only_once(settings_with, model, monkeypatch):
    settings = settings_with(f"model.name={model}")
    folder = started(settings)
    model.rename(away := model.with_name("away"))
    with pytest.raises(UserError, match="is not there"):
        folder.check(settings)
    shutil.copytree(away, model)
    (model / "README.md").write_text("A note.")
    folder.check(settings)
    folder.save(settings)
    monkeypatch.setattr(starting_model, "xxh3_128", lambda: pytest.fail("a file was read again"))
    folder.check(settings)


def test_a_run_of_format_1_opens_and_is_tied_from_its_next_start(settings_with, model):
    settings = settings_with(f"model.name={model}")
    path = started(settings).path / "run.json"
    record = json.loads(path.read_text())
    path.write_text(json.dumps({"format": 1, "id": record["id"], "fixed": record["fixed"]}))
    change_a_byte(model / "model.safetensors")
    folder = RunFolder(path.parent)
    folder.check(settings)
    folder.save(settings)
    change_a_byte(model / "model.safetensors")
    with pytest.raises(UserError, match="has changed"):
        folder.check(settings)


def test_a_folder_has_no_revisions(settings_with, tmp_path):
    with pytest.raises(UserError, match=r"drop model\.revision"):
        RunFolder(tmp_path).pin(settings_with("model.revision=v2"))


@pytest.fixture
def main(model_of, tmp_path, monkeypatch):
    """The file that says where `main` is, for a hub model with two commits in an offline cache."""
    repository = tmp_path / "hub/models--me--tiny"
    for commit, context in {FIRST: 2048, SECOND: 4096}.items():
        shutil.copytree(
            model_of(max_position_embeddings=context), repository / "snapshots" / commit
        )
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(FIRST)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return repository / "refs/main"


def test_a_hub_model_stays_at_the_commit_that_the_run_began_with(settings_with, main, tmp_path):
    folder, asked = RunFolder(tmp_path / "run"), settings_with("model.name=me/tiny")
    started(folder.pin(asked))
    main.write_text(SECOND)
    for settings in (folder.pin(asked), load_settings(str(folder.path))):
        folder.check(settings)
        assert prompter_for(SpyGame(settings)).tokenizer.context == 2048
        assert f"revision: {FIRST}" in vllm_config(SpyGame(settings), 1)
    assert reference_to(f"{folder.path}@start").model.revision == FIRST
    assert reference_to("me/tiny").model.revision == SECOND
    with pytest.raises(UserError, match=f'model.revision was "{FIRST}" and is now "{SECOND}"'):
        folder.check(folder.pin(settings_with("model.name=me/tiny", "model.revision=main")))


def test_a_vllm_at_another_commit_is_refused(settings_with, main):
    settings = settings_with("model.name=me/tiny", f"model.revision={FIRST}")
    options = launch_options(settings.config, needs_of_game(settings.config, ()), 1)
    models = {"data": [{"id": "me/tiny", "root": "me/tiny", "parent": None, "max_model_len": 2048}]}
    sizes = {f"{kind}_parallel_size": 1 for kind in ("tensor", "pipeline", "data")}

    def served_at(revision):
        engine = {
            "model_config": {"logprobs_mode": options["logprobs-mode"], "revision": revision},
            "parallel_config": sizes | {"worker_extension_cls": options["worker-extension-cls"]},
            "lora_config": None,
            "cache_config": {},
            "scheduler_config": {"policy": "priority"},
        }
        return check_server(models, {"vllm_config": engine}, settings.config, 2048)

    assert served_at(FIRST).model == "me/tiny"
    with pytest.raises(UserError, match=f"this run needs --revision {FIRST}"):
        served_at(SECOND)


def test_vllms_own_options_are_passed_on_and_may_change_but_hold_no_secret(settings_with):
    folder = started(settings_with())
    own = ["gpu_memory_utilization=0.8", "enforce-eager=true", "compilation-config={mode: 0}"]
    folder.check(settings := settings_with(*(f"server.vllm.{each}" for each in own)))
    assert vllm_config(SpyGame(settings), 1).endswith(
        "gpu-memory-utilization: 0.8\nenforce-eager: true\ncompilation-config: '{\"mode\": 0}'\n"
    )
    with pytest.raises(UserError, match="logprobs-mode follows from the run's own settings"):
        vllm_config(SpyGame(settings_with("server.vllm.logprobs-mode=raw_logprobs")), 1)
    with pytest.raises(UserError, match="set VLLM_API_KEY") as refusal:
        settings_with("server.vllm.api-key=hunter2")
    assert "hunter2" not in str(refusal.value)
