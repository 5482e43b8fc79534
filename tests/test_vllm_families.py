"""Other families on a real vLLM. Each takes a start, so SPYRL_FAMILIES=all adds the rest."""

import os
from functools import partial
from itertools import product

import pytest
import torch
from safetensors.torch import load_file, save_file

from spyrl_server.errors import ReloadError, SamplerDownError, UserError
from spyrl_server.sampling.sampler import Policy, SamplingRequest, TokenPrompt
from spyrl_trainer.checkpoint import shards
from spyrl_trainer.launch.methods import method_of
from spyrl_trainer.launch.serving import vllm_config
from spyrl_trainer.update.loss import logprobs_under
from tests.families import FAMILIES, model_in
from tests.games import learner_of, made_up_game
from tests.stack import vllm_for

pytestmark = pytest.mark.anyio

CASES = [("qwen3_5", "lora"), ("qwen3_moe", "full")]
if os.environ.get("SPYRL_FAMILIES") == "all":
    # With adapters, vLLM runs experts on Triton, which its CPU build lacks.
    _NOT_SERVED = [("qwen3_moe", "lora"), ("gpt_oss", "lora"), ("gpt_oss", "full")]
    CASES = [case for case in product(FAMILIES, ("full", "lora")) if case not in _NOT_SERVED]
ASK, PROMPT = SamplingRequest(0, "performer"), tuple(range(10, 70))


async def gaps(players, *learners):
    """How far the players' log-probabilities are from each learner's, on average."""
    replies = await players.generate(ASK, [TokenPrompt(PROMPT, 12, 100 * n) for n in range(4)], 1.0)
    sampled = torch.tensor([each for reply in replies for each in reply.logprobs])
    with torch.no_grad():
        found = [logprobs_under(each.policy_model, replies, 1.0).cpu() for each in learners]
    return [float((each - sampled).abs().mean()) for each in found]


async def reloads_follow_the_trainer(settings, folder, gpus=1):
    config = settings.changed("model", dtype="float32").config
    learner, start = (learner_of(each) for each in (config, config))
    with vllm_for(settings, folder, gpus) as players:
        for version in (1, 2):
            learner.update([made_up_game(version, 20)])
            (weights := folder / str(version)).mkdir()
            learner.publish(weights).result()
            await players.load(Policy(version, weights))
        ours, before = await gaps(players, learner, start)
        assert ours < 0.05
        assert before > 5 * ours

        if config.model.lora_rank:  # as transformers' text-only class would name the layers
            [file] = folder.glob("1/*/adapter_model.safetensors")
            save_file(
                {k.replace(".layers.", ".text.layers."): v for k, v in load_file(file).items()},
                file,
            )
            with pytest.raises(ReloadError):
                await players.load(Policy(3, folder / "1"))
        else:
            check = partial(players._servers[0]._on_every_rank, "check_model")
            with pytest.raises(SamplerDownError, match="collective_rpc"):
                await check(folder=str(folder / "1"))
            if not learner.policy_model.layout.tie_word_embeddings:
                await assert_a_stale_head_is_caught(check, folder)


async def assert_a_stale_head_is_caught(check, folder):
    """vLLM holds version 2, and the file differs from that only in its output head."""
    old, new = (load_file(folder / version / "model.safetensors") for version in "12")
    save_file(new | {"lm_head.weight": old["lm_head.weight"]}, folder / "model.safetensors")
    with pytest.raises(SamplerDownError, match=r"lm_head\.weight is not the one"):
        await check(folder=str(folder))


@pytest.mark.parametrize(("family", "kind"), CASES)
async def test_vllm_plays_what_was_trained(settings_with, model_of, tmp_path, family, kind):
    # vLLM's kernel for linear attention takes no narrower heads.
    wide = {f"linear_{part}_head_dim": 128 for part in ("key", "value") if family == "qwen3_5"}
    untied = {"tie_word_embeddings": False} if family == "qwen3_moe" else {}
    overrides = [
        f"model.name={model_in(family, model_of, **wide, **untied)}",
        "model.dtype=bfloat16",
        "train.lr=1e-2",
    ]
    overrides += ["model.lora_rank=8"] * (kind == "lora") + ["game.ballot=scored"]
    await reloads_follow_the_trainer(settings_with(*overrides), tmp_path)


async def test_a_model_that_is_split_over_two_ranks(settings_with, model_of, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_NUMBERS_IN_A_SHARD", 1)  # and over several files
    overrides = [
        f"model.name={model_in('qwen3', model_of)}",
        "model.dtype=bfloat16",
        "train.lr=1e-2",
    ]
    overrides += ["server.tensor_parallel=2", "server.vllm.max-num-seqs=16"]
    await reloads_follow_the_trainer(settings_with(*overrides), tmp_path, gpus=2)


def test_full_weights_that_vllm_cannot_reload_are_refused(settings_with, model_of):
    with pytest.raises(UserError, match="cannot reload gpt-oss"):
        vllm_config(method_of(settings_with(f"model.name={model_in('gpt_oss', model_of)}")), 1)
