"""Starting points as people have them, and the way out to the hub."""

# ruff: noqa: F811
import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import create_autospec

import huggingface_hub
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoTokenizer

from spyrl_server.errors import ReloadError
from spyrl_trainer.inference.sampler import LocalSampler
from spyrl_trainer.launch import pushing
from tests.processes import metrics_of
from tests.released import call  # noqa: F401
from tests.services import PROJECT
from tests.test_export import load, logits

SHORT = ("run.steps=2", "eval.documents=0", "train.lr=0.01", "train.max_staleness=0")
QUANTIZE = """
import sys
from transformers import AutoModelForCausalLM, BitsAndBytesConfig
four_bits = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], quantization_config=four_bits)
model.save_pretrained(sys.argv[1])
"""


def assert_same_model(one, other):
    torch.testing.assert_close(logits(one), logits(other), atol=1e-4, rtol=0)


def test_a_model_with_no_chat_template_trains_and_is_given_one(arguments, call, model_of, tmp_path):
    call("run", *arguments, *SHORT, f"model.name={model_of(chat=None)}")
    call("export", tmp_path / "run", tmp_path / "out")
    served = AutoTokenizer.from_pretrained(tmp_path / "out").apply_chat_template(
        [{"role": "user", "content": "Hi"}], add_generation_prompt=True, tokenize=False
    )
    assert served == "User: Hi\n\nAssistant:"


def test_an_adapters_folder_is_a_start(arguments, call, model_of, tmp_path):
    adapted = get_peft_model(load(model_of()), LoraConfig(init_lora_weights=False))
    adapted.save_pretrained(tmp_path / "adapter")
    call("run", *arguments, *SHORT, f"model.name={tmp_path / 'adapter'}", "model.lora_rank=4")
    assert_same_model(load(tmp_path / "run/start"), adapted)
    assert max(line["logprob_gap"] for line in metrics_of(tmp_path / "run")) < 1e-3


def test_an_earlier_run_is_a_start_and_may_then_go(arguments, call, tmp_path):
    first, second = tmp_path / "run", tmp_path / "second"
    call("run", *arguments, *SHORT)
    call("export", first, tmp_path / "first")
    command = ("run", *arguments, *SHORT, f"run.dir={second}", f"model.name={first}@2")
    call(*command)
    assert_same_model(load(second / "start"), load(tmp_path / "first"))
    shutil.rmtree(first)
    call(*command, "run.steps=3")
    call("export", second, tmp_path / "out")
    assert (logits(load(tmp_path / "out")) - logits(load(tmp_path / "first"))).abs().max() > 0.01


def test_4_bit_weights_train_under_lora(arguments, model_of, tmp_path):
    if not (packages := PROJECT / ".venv-4bit").is_dir():
        pytest.skip("bitsandbytes is not installed (.ci/run shows how)")

    def python(*words, status=0):
        paths = os.pathsep.join([str(packages), os.environ.get("PYTHONPATH", "")])
        command, environment = [sys.executable, *words], os.environ | {"PYTHONPATH": paths}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr

    folder = shutil.copytree(model_of(hidden_size=64, head_dim=32), tmp_path / "model")
    python("-c", QUANTIZE, folder)
    run = ("-m", "spyrl_trainer.cli", "run", *arguments, *SHORT, f"model.name={folder}")
    assert "only adapters can be trained on it" in python(*run, status=2)
    python(*run, "model.lora_rank=4")
    updates = metrics_of(tmp_path / "run")
    assert max(line["logprob_gap"] for line in updates) < 0.01 < updates[-1]["grad_norm"]
    python("-m", "spyrl_trainer.cli", "export", tmp_path / "run", tmp_path / "out")
    assert logits(load(tmp_path / "out")).isfinite().all()  # here, with no bitsandbytes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"quantization_config": {"quant_method": "awq"}}, "quantized with awq, which cannot be"),
        ({"model_type": "t5"}, "is a t5 model, and only a decoder"),
    ],
)
def test_what_cannot_train_is_refused_by_name(arguments, call, model_of, tmp_path, change, message):
    path = shutil.copytree(model_of(), tmp_path / "model") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert message in call("run", *arguments, f"model.name={path.parent}", status=2).err
    assert not metrics_of(tmp_path / "run")


def test_pushing_to_the_hub(arguments, call, tmp_path, monkeypatch):
    """The stand-in has the signatures of the hub's own client."""
    monkeypatch.setattr(pushing, "HfApi", kind := create_autospec(huggingface_hub.HfApi))
    hub, export = kind.return_value, ("export", tmp_path / "run", "--push-to-hub", "mine")
    hub.create_repo.return_value = SimpleNamespace(repo_id="me/mine")
    call("run", *arguments, *SHORT)

    hub.list_repo_files.return_value = ["model.safetensors"]
    assert "holds a model already" in call(*export, tmp_path / "out", status=2).err
    hub.list_repo_files.return_value = [".gitattributes"]
    call(*export, tmp_path / "out")
    assert hub.create_repo.call_args.kwargs["private"]
    sent = hub.upload_folder.call_args.kwargs
    assert (sent["repo_id"], sent["folder_path"]) == ("me/mine", tmp_path / "out")
    card = (tmp_path / "out/README.md").read_text()
    assert "vllm serve me/mine --host 127.0.0.1 --dtype float32" in card

    hub.upload_folder.side_effect = OSError("the network is down")
    assert "The export is whole" in call(*export, tmp_path / "again", status=2).err
    assert_same_model(load(tmp_path / "again"), load(tmp_path / "out"))


def test_weights_that_are_refused_three_times_stop_the_run(arguments, call, monkeypatch):
    tries, load_policy = [], LocalSampler.load

    async def refusing(sampler, policy):
        if policy.version:
            tries.append(policy.version)
            raise ReloadError("vLLM has no layer model.x")
        await load_policy(sampler, policy)

    monkeypatch.setattr(LocalSampler, "load", refusing)
    said = call("run", *arguments, "train.max_staleness=0", status=3).err
    assert "3 times in the same way: vLLM has no layer model.x" in said
    assert tries == [1] * 3
