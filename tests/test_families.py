"""Each family in the manual's table, against transformers' own forward pass, row by row."""

import asyncio
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM

from spyrl_server.config.schema import ModelConfig
from spyrl_server.sampling.sampler import Policy
from spyrl_trainer.checkpoint import shards
from spyrl_trainer.checkpoint.export import write_export
from spyrl_trainer.checkpoint.model_reference import ModelReference
from spyrl_trainer.model.norms import fuse_norms
from spyrl_trainer.update.loss import logprobs_under
from tests.families import FAMILIES, model_in, plain_model
from tests.games import learner_of, made_up_game, naive_logprobs, policy_of, relative_error
from tests.test_players import ASK, assert_sampled_from, sampler_for, uneven_game
from tests.test_tree import actions_of

each_family = pytest.mark.parametrize("family", FAMILIES)
each_kind = pytest.mark.parametrize("rank", [None, 4], ids=["full", "lora"])


@each_family
@each_kind
def test_logprobs_and_gradients_equal_the_models_own(model_of, family, rank):
    model = ModelConfig(name=str(model_in(family, model_of)), dtype="float32", lora_rank=rank)
    ours, rows = policy_of(model), policy_of(model, tree=False)
    assert ours.why_rows is None
    for name, parameter in ours.all_trained.items():  # an adapter starts with no effect
        parameter.data += 0.05 * torch.randn_like(parameter)
        rows.all_trained[name].data.copy_(parameter)
    ours.prepare_to_train(gradient_checkpointing=True)
    actions = actions_of(made_up_game(1), made_up_game(2, 10))

    got = logprobs_under(ours, actions, 0.7)
    expected = torch.cat([naive_logprobs(rows.model, action, 0.7) for action in actions])
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=0)

    weights = torch.randn_like(got)
    ((got + expected) * weights).sum().backward()
    for name, parameter in ours.all_trained.items():
        assert relative_error([parameter.grad], [rows.all_trained[name].grad]) < 1e-4, name
    assert not [name for name in ours.all_trained if "vis" in name or "projector" in name]


@each_family
@pytest.mark.anyio
async def test_the_sampler_takes_published_weights_and_draws_from_them(
    settings_with, model_of, tmp_path, family, monkeypatch
):
    monkeypatch.setattr(shards, "_NUMBERS_IN_A_SHARD", 50_000)
    folder = model_in(family, model_of)
    config = settings_with(f"model.name={folder}").config
    learner, players = learner_of(config), await sampler_for(config, range(0, 1024, 40))
    learner.update([made_up_game(0, 20)])
    learner.publish(tmp_path).result()
    await players.load(Policy(1, tmp_path))
    players._policy_model.fill = 300
    trained = plain_model(tmp_path, family)
    assert not torch.equal(
        *(m.get_input_embeddings().weight for m in (trained, plain_model(folder, family)))
    )
    for more in ((), (9,) * 20):  # the second stage recalls the first one's documents
        games = [
            [
                replace(p, tokens=p.tokens + more, max_tokens=2 * p.max_tokens)
                for p in uneven_game(n)
            ]
            for n in range(4)
        ]
        answers = await asyncio.gather(*(players.generate(ASK, each, 0.7) for each in games))
        assert_sampled_from(trained, [reply for game in answers for reply in game], 0.7)


@each_family
@each_kind
def test_the_export_loads_as_the_starting_model_does(
    settings_with, model_of, tmp_path, family, rank
):
    folder = model_in(family, model_of)
    config = settings_with(
        f"model.name={folder}", f"model.lora_rank={rank or 'null'}", "train.lr=5e-3"
    ).config
    learner, sample = learner_of(config), tuple(range(20, 60))
    learner.update([made_up_game(0, 20)])
    (checkpoint := tmp_path / "weights").mkdir()
    learner.publish(checkpoint).result()
    write_export(
        ModelReference(config.model, checkpoint), tmp_path / "out", files={}, sample=sample
    )
    actions = actions_of(made_up_game(3, 20))
    got, start = (
        torch.cat([naive_logprobs(model, action, 1.0) for action in actions]).cpu()
        for model in (plain_model(tmp_path / "out", family), plain_model(folder, family))
    )
    expected = logprobs_under(learner.policy_model, actions, 1.0).cpu()
    torch.testing.assert_close(got, expected, atol=1e-3, rtol=0)
    assert (got - start).abs().max() > 0.01


@each_family
def test_fused_norms_give_the_same_logits(model_of, family):
    model = plain_model(model_in(family, model_of), family)
    tokens = torch.arange(40, device=model.device)[None]
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # a norm's weights start as ones
    expected = model(tokens).logits
    fuse_norms(model)
    torch.testing.assert_close(model(tokens).logits, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("kind", "options", "reason"),
    [
        ("cohere", {"logit_scale": 0.5}, None),
        ("mixtral", {"sliding_window": 16, "num_local_experts": 4}, None),
        ("phi", {}, "logits in a tree are"),  # its output head has a bias
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, "has no conv layers"),
        ("mamba", {}, "logits in a tree are"),
        ("bloom", {}, "tree"),
    ],
)
def test_an_unlisted_family_is_decided_by_trial(model_of, tmp_path, kind, options, reason, dtype):
    model = AutoModelForCausalLM.from_pretrained(model_of(kind, **options))
    if (bias := model.get_output_embeddings().bias) is not None:
        bias.data += 0.02 * torch.randn_like(bias)  # too little to show in bf16
    model.save_pretrained(tmp_path)
    ours = policy_of(ModelConfig(name=str(tmp_path), dtype=dtype))
    assert (ours.why_rows is None) if reason is None else (reason in ours.why_rows)
    if dtype == "float32":
        actions = actions_of(made_up_game(1, 40))
        expected = torch.cat([naive_logprobs(model, action, 1.0) for action in actions])
        torch.testing.assert_close(
            logprobs_under(ours, actions, 1.0).cpu(), expected, atol=1e-4, rtol=0
        )
