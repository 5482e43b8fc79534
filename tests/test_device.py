"""What differs on a GPU. These tests run on one if there is one, and else on the CPU."""

import asyncio
import json
import subprocess
import sys
from dataclasses import replace
from random import Random

import pytest
import torch
from torch.profiler import ProfilerActivity, profile
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
)

from spyrl_server.config.schema import ModelConfig
from spyrl_server.episode.lengths import Longest
from spyrl_server.episode.prefixes import folded_size
from spyrl_server.errors import UserError
from spyrl_server.evaluation.grading import Answer
from spyrl_server.sampling.sampler import TokenPrompt
from spyrl_trainer.evaluation.quality.grader import QualityGrader
from spyrl_trainer.evaluation.quality.pretrained import Pretrained
from spyrl_trainer.inference.kv_cache import KeyValueCache
from spyrl_trainer.model.policy_model import pick_device
from spyrl_trainer.model.prefix_cache import PrefixCache
from spyrl_trainer.update.loss import logprobs_under
from tests.games import learner_of, made_up_game, naive_logprobs, policy_of, relative_error
from tests.processes import metrics_of
from tests.services import need_module
from tests.test_players import ASK, sampler_for, uneven_game
from tests.test_tree import actions_of
from tests.tiny import DOCUMENTS, VOCABULARY

ON_GPU = pick_device().type == "cuda"
WIDE = {"hidden_size": 256, "head_dim": 128, "initializer_range": 0.05}


def plain_model(folder, dtype):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(pick_device())


@pytest.mark.parametrize("kind", ["llama", "olmo2", "qwen3", "mistral"])
def test_bf16_with_checkpointing_is_as_close_to_fp32_as_transformers_own(model_of, kind):
    folder = model_of(kind, **WIDE, sliding_window=50 if kind == "mistral" else None)
    policy_model = policy_of(ModelConfig(name=str(folder), dtype="bfloat16"))
    policy_model.prepare_to_train(gradient_checkpointing=True)
    assert policy_model.flash == ON_GPU
    actions = actions_of(made_up_game(1, 700), made_up_game(2), made_up_game(3, 20))
    models = [
        policy_model.model,
        *(plain_model(folder, t) for t in (torch.bfloat16, torch.float32)),
    ]
    logprobs = [logprobs_under(policy_model, actions, 1.0)]
    logprobs += [torch.cat([naive_logprobs(m, each, 1.0) for each in actions]) for m in models[1:]]
    weights = torch.randn_like(logprobs[0])
    for each in logprobs:
        (each * weights).sum().backward()
    gradients = [[each.grad.float() for each in model.parameters()] for model in models]
    for ours, theirs, exact in ([[each] for each in logprobs], gradients):
        assert relative_error(ours, exact) < 1.5 * relative_error(theirs, exact)


@pytest.mark.parametrize("tree", [True, False])
def test_attention_is_one_flash_call_a_layer_and_never_cudnn(model_of, tree):
    policy_model = policy_of(ModelConfig(name=str(model_of(**WIDE)), dtype="bfloat16"), tree=tree)
    with profile(activities=[ProfilerActivity.CPU]) as seen:
        logprobs_under(policy_model, actions_of(made_up_game(1, 700), made_up_game(2)), 1.0)
    names = [event.name for event in seen.events()]
    assert "aten::linear" in names
    assert not [name for name in names if "cudnn" in name]
    if tree:
        assert names.count("aten::_flash_attention_forward") == (2 if ON_GPU else 0)


@pytest.mark.anyio
async def test_bf16_sampling_goes_on_from_recalled_documents(settings_with, model_of):
    folder = model_of("qwen3", **WIDE)
    config = settings_with(f"model.name={folder}", "model.dtype=bfloat16").config
    players, exact = await sampler_for(config, ()), plain_model(folder, torch.float32)
    for more in ((), (9,) * 70):
        games = [
            [replace(p, tokens=p.tokens + more, max_tokens=80) for p in uneven_game(number)]
            for number in range(4)
        ]
        answers = await asyncio.gather(*(players.generate(ASK, prompts, 1.0) for prompts in games))
        for reply in (reply for game in answers for reply in game):
            expected = naive_logprobs(exact, reply, 1.0).tolist()
            assert list(reply.logprobs) == pytest.approx(expected, abs=0.1)


def test_the_default_score_runs_on_the_device(model_of, monkeypatch):
    """Its real models would need the network, so these are of their kinds, with random weights."""
    kinds = {AutoModelForCausalLM: "llama", AutoModelForSequenceClassification: "deberta-v2"}
    shape = {"vocab_size": VOCABULARY, "hidden_size": 32, "intermediate_size": 32}
    shape |= {"num_hidden_layers": 1, "num_attention_heads": 4, "max_position_embeddings": 2048}
    shape |= {"pooler_hidden_size": 32, "id2label": {0: "entailment", 1: "other"}}
    shape |= {"label2id": {"entailment": 0, "other": 1}}
    loaded = []

    def fetched(_self, kind, **options):
        if kind is AutoTokenizer:
            return kind.from_pretrained(model_of(), **options)
        layout = AutoConfig.for_model(kinds.get(kind, "bert"), **shape)
        loaded.append(kind.from_config(layout, **options))
        return loaded[-1]

    monkeypatch.setattr(Pretrained, "_fetched", fetched)
    [grade] = QualityGrader().grade([Answer(DOCUMENTS[0], "Some people were paid for their work.")])
    assert [model.device.type for model in loaded] == [pick_device().type] * 3
    assert all(0 <= each <= 1 for each in (grade.score, *grade.parts.values()))


@torch.no_grad()
def test_only_a_cpus_cache_is_copied_as_it_grows(model_of):
    prompt = TokenPrompt(tuple(Random(0).choices(range(1000), k=50)), 100, 0)
    cache = KeyValueCache(policy_of(ModelConfig(name=str(model_of()))), [[prompt]])
    cache.prefill(PrefixCache(0))
    first = cache._layers[0]
    for _ in range(99):
        cache.advance([0])
    assert (cache._layers[0] is first) == ON_GPU


LONGEST = [Longest("performer", 384, 0, 10, 4), Longest("detector", 384, 30, 500)]


@pytest.mark.parametrize(("budget", "largest"), [(1900, 1900), (2000, 2000), (300, 384 + 30 + 500)])
def test_the_trial_fills_the_largest_pass_and_moves_nothing(settings_with, budget, largest):
    overrides = [
        "train.games_per_step=16",
        "train.minibatches=1",
        f"train.micro_batch_tokens={budget}",
    ]
    learner, sizes = learner_of(settings_with(*overrides).config), []
    before = [each.clone() for each in learner.policy_model.parameters()]
    learner.policy_model.register_forward_pre_hook(
        lambda _, given: sizes.append(folded_size(query.context for query in given[0]))
    )
    learner.check_memory(LONGEST)
    assert largest - 30 < max(sizes) <= largest  # no reply's last token is an input
    assert all(map(torch.equal, before, learner.policy_model.parameters(), strict=True))


def test_the_trial_blames_memory_only_when_it_has_run_out(settings_with):
    learner = learner_of(settings_with().config)
    hook = learner.policy_model.register_forward_pre_hook(
        lambda *_: torch.empty(2**60, dtype=torch.uint8, device=pick_device())
    )
    with pytest.raises(UserError, match="does not fit in memory"):
        learner.check_memory(LONGEST)
    hook.remove()

    def fail(*_):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    learner.policy_model.register_forward_pre_hook(fail)
    with pytest.raises(RuntimeError, match="illegal memory access"):
        learner.check_memory(LONGEST)


ADAPTERS = ["model.policies=separate", "model.lora_rank=8", "game.ballot=scored"]
RUNS = {"pytorch": [], "zero-2": ["train.zero_stage=2"]}
if ON_GPU:  # on a CPU, other tests run these
    RUNS |= {"adapters": ADAPTERS, "zero-3": ["train.zero_stage=3"]}
    RUNS |= {"zero-1-adapters": ["train.zero_stage=1", *ADAPTERS]}


@pytest.mark.parametrize("kind", RUNS)
def test_two_real_updates_and_a_resume(arguments, model_of, tmp_path, kind):
    if "zero" in kind:
        need_module("deepspeed")
    command = [sys.executable, "-m", "spyrl_trainer.cli", "run", *arguments, *RUNS[kind], "--json"]
    command += [f"model.name={model_of('qwen3', **WIDE)}", "model.dtype=bfloat16", "train.lr=1e-4"]
    command += ["train.max_staleness=0", "train.games_per_step=8"]
    for steps in (2, 3) if ON_GPU else (2,):
        done = subprocess.run([*command, f"run.steps={steps}"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["held_out"]["step"] == steps
    updates = metrics_of(tmp_path / "run")
    assert {each["phase"] for each in updates} == {"detection", "performing"}
    assert all(each["grad_norm"] > 0 and each["logprob_gap"] < 0.02 for each in updates)
    assert updates[-1]["kl"] > 0 or "adapters" in kind
