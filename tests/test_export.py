import json
import os
import re
import subprocess
from hashlib import sha256

import httpx
import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from spyrl_server.config.folder import RunFolder
from spyrl_server.episode.actions import Reply
from spyrl_server.errors import UserError
from spyrl_server.evaluation.verdict import verdict_of
from spyrl_trainer.checkpoint import export
from spyrl_trainer.checkpoint.model_reference import checkpoint_step, reference_to
from spyrl_trainer.cli.stack import launcher
from tests import tiny
from tests.games import naive_logprobs
from tests.processes import free_port, spyrl, started
from tests.services import PROJECT, Service, need_program
from tests.stack import ON_THE_CPU

TOKENS = torch.arange(5, 40)[None]


def logits(model):
    return model(TOKENS).logits.detach()


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder)


def test_each_role_is_merged_or_left_an_adapter(arguments, model_of, tmp_path):
    run, lora = tmp_path / "run", ("model.policies=separate", "model.lora_rank=4", "train.lr=0.01")
    spyrl("run", *arguments, *lora, "run.checkpoint_every=2", "game.ballot=scored")
    [published] = run.glob("weights/*/*")
    for role, options in [("performer", ("--checkpoint", "last")), ("detector", ("--detector",))]:
        spyrl("export", run, tmp_path / role, *options)
        expected = logits(PeftModel.from_pretrained(load(model_of()), published / role))
        torch.testing.assert_close(logits(load(tmp_path / role)), expected, atol=1e-4, rtol=0)
        assert (expected - logits(load(model_of()))).abs().max() > 0.1
    spyrl("export", f"{run}@4", tmp_path / "adapter", "--adapter")
    adapted = PeftModel.from_pretrained(load(model_of()), tmp_path / "adapter")
    torch.testing.assert_close(
        logits(adapted), logits(load(tmp_path / "performer")), atol=1e-4, rtol=0
    )

    assert AutoTokenizer.from_pretrained(tmp_path / "performer").chat_template == tiny.CHAT
    card = (tmp_path / "performer" / "README.md").read_text()
    digests = sorted(sha256(text.encode()).digest() for text in tiny.DOCUMENTS)
    assert sha256(b"".join(digests)).hexdigest() in card
    assert all(part in card for part in ("YOUR DOCUMENT", "vllm serve performer", "| coverage |"))
    assert str(tmp_path.parent) not in card
    assert all(paragraph in card for paragraph in verdict_of(RunFolder(run), 4, 4).paragraphs)

    assert "is not empty" in spyrl("export", run, tmp_path / "performer", status=2).stderr
    with pytest.raises(UserError, match="no checkpoint 3: choose best, last, start or one of 2, 4"):
        checkpoint_step(str(run), "3")


def test_full_weights_keep_what_bf16_would_round_away(arguments, model_of, tmp_path):
    run = tmp_path / "run"
    spyrl("run", *arguments, "model.dtype=bfloat16", "train.lr=1e-6", "eval.documents=0")
    assert json.loads(spyrl("export", run, tmp_path / "out", "--json").stdout)["step"] == 4
    start, exported = load(model_of()).bfloat16().float(), load(tmp_path / "out")
    moved = (exported.lm_head.weight - start.lm_head.weight).abs()
    assert 0 < moved.median() < 1e-5
    assert "has no adapter" in spyrl("export", run, tmp_path / "no", "--adapter", status=2).stderr


@pytest.mark.parametrize("ranks", [1, 2], ids=["one-process", "zero-3"])
def test_the_cards_command_serves_it_in_vllm(arguments, model_of, tmp_path, ranks):
    vllm = need_program("vllm", PROJECT / ".venv-vllm/bin")
    model = f"model.name={model_of(hidden_size=64, head_dim=32, initializer_range=0.1)}"
    run, changes = tmp_path / "run", (model, "train.lr=0.01", "train.max_staleness=0")
    if ranks == 1:
        spyrl("run", *arguments, *changes)
    else:
        both = (*arguments, *changes, f"server.port={free_port()}", "train.zero_stage=3")
        with started("serve", *both, log=tmp_path / "log"):
            command = [*launcher([0, 1]), "--module", "spyrl_trainer.cli", "train", *both]
            subprocess.run(command, env=os.environ | ON_THE_CPU, check=True, timeout=300)
    spyrl("export", f"{run}@last", tmp_path / "out")
    [published] = run.glob("weights/*/*")
    torch.testing.assert_close(logits(load(tmp_path / "out")), logits(load(published)))

    serve = re.search(r"^vllm (.*)", (tmp_path / "out" / "README.md").read_text(), re.MULTILINE)[1]
    url = f"http://127.0.0.1:{(port := free_port())}"
    with Service(
        [vllm, *serve.split(), f"--port={port}", "--enforce-eager"],
        tmp_path / "vllm.log",
        healthy=["curl", "-sf", f"{url}/health"],
        cwd=tmp_path,
        env=os.environ | ON_THE_CPU,
    ):
        request = {"messages": [{"role": "user", "content": "A mill"}], "max_tokens": 16}
        request |= {"logprobs": True, "return_token_ids": True, "ignore_eos": True}
        answer = httpx.post(f"{url}/v1/chat/completions", json=request, timeout=120).json()
    [choice] = answer["choices"]
    logprobs = [each["logprob"] for each in choice["logprobs"]["content"]]
    reply = Reply((*answer["prompt_token_ids"], *choice["token_ids"]), logprobs, 0)
    assert naive_logprobs(load(published), reply, 1.0).tolist() == pytest.approx(logprobs, abs=0.1)


def test_a_file_that_is_put_into_the_target_meanwhile_stays(model_of, tmp_path, monkeypatch):
    target, logits_of = tmp_path / "out", export._logits
    target.mkdir()

    def meanwhile(*arguments):
        (target / "notes.txt").write_text("mine")
        return logits_of(*arguments)

    monkeypatch.setattr(export, "_logits", meanwhile)
    reference, options = (
        reference_to(str(model_of())),
        {"merge": True, "dtype": "float32", "files": {}},
    )
    with pytest.raises(UserError, match="is not empty"):
        export.write_export(reference, target, sample=(5, 6), **options)
    assert sorted(tmp_path.rglob("*")) == [target, target / "notes.txt"]
