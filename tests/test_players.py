import asyncio
from collections import Counter
from copy import deepcopy
from dataclasses import replace
from random import Random

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from spyrl_server.episode.actions import Reply
from spyrl_server.episode.roles import Role
from spyrl_server.episode.training_items import Experience
from spyrl_server.errors import SamplerDownError
from spyrl_server.methods.spy.game import SpyGame
from spyrl_server.methods.spy.types import Deal, SpyRole
from spyrl_server.records import Span
from spyrl_server.sampling.sampler import Needs, Policy, SamplingRequest, TokenPrompt
from spyrl_server.sampling.turn_sampler import TurnSampler
from spyrl_trainer.inference.packed import PackedLinear
from spyrl_trainer.inference.sampler import LocalSampler
from spyrl_trainer.inference.torch_thread import TorchThread
from spyrl_trainer.update.learner import Learner
from tests.games import (
    lay_out_for_flash,
    learner_of,
    made_up_game,
    naive_logprobs,
    needs_of_game,
    roles_of,
)
from tests.tiny import DOCUMENTS, END, OTHER_END

pytestmark = pytest.mark.anyio

ASK = SamplingRequest(1, SpyRole.PERFORMER)
DEAL = Deal(DOCUMENTS[0], 5, 2, Span(10, 40))


async def sampler_for(config, end_tokens=(END, OTHER_END)):
    players = LocalSampler(config, needs_of_game(config, end_tokens), TorchThread())
    await players.load(Policy(0, None))
    return players


def uneven_game(game):
    random = Random(game)
    document = tuple(random.randrange(3, 1000) for _ in range(random.randint(5, 300)))
    views = [document, document, (*document[:3], 9, 9), document[:-1]][: random.randint(1, 4)]
    return [TokenPrompt(view, random.randint(1, 25), game * 10 + n) for n, view in enumerate(views)]


def assert_sampled_from(model, replies, temperature):
    for reply in replies:
        expected = naive_logprobs(model, reply, temperature).tolist()
        assert list(reply.logprobs) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("llama", {}), ("qwen3", {}), ("lfm2", {"layer_types": ["conv", "full_attention"]})],
)
async def test_a_batch_of_games_samples_the_plain_softmax(settings_with, model_of, kind, options):
    meddling = {"do_sample": True, "top_k": 1, "repetition_penalty": 5.0}
    folder = model_of(kind, generation=meddling, **options)
    ends = range(0, 1024, 20)
    players = await sampler_for(settings_with(f"model.name={folder}").config, ends)
    games = [uneven_game(game) for game in range(8)]
    answers = await asyncio.gather(*(players.generate(ASK, prompts, 0.7) for prompts in games))
    model, stops = AutoModelForCausalLM.from_pretrained(folder), set()
    for prompts, replies in zip(games, answers, strict=True):
        assert_sampled_from(model, replies, 0.7)
        for prompt, reply in zip(prompts, replies, strict=True):
            assert reply.prompt == prompt.tokens
            assert not set(reply.tokens[:-1]) & set(ends)
            assert reply.tokens[-1] in ends or len(reply.tokens) == prompt.max_tokens
            stops.add(reply.tokens[-1] if reply.tokens[-1] in ends else "limit")
    assert len(stops) > 2
    alone = await players.generate(ASK, games[5], 0.7)
    assert [reply.tokens for reply in alone] == [reply.tokens for reply in answers[5]]


@pytest.mark.parametrize("flash", [False, True])
async def test_long_replies_of_games_that_are_prefilled_apart(settings_with, monkeypatch, flash):
    config = settings_with().config
    players = await sampler_for(config, ())
    if flash:
        lay_out_for_flash(players._policy_model, monkeypatch)
    players._policy_model.fill = 300
    games = [[replace(p, max_tokens=5 * p.max_tokens) for p in uneven_game(n)] for n in range(6)]
    answers = await asyncio.gather(*(players.generate(ASK, prompts, 1.0) for prompts in games))
    replies = [reply for game in answers for reply in game]
    assert max(len(reply.tokens) for reply in replies) > 100  # the cache has grown three times
    assert_sampled_from(AutoModelForCausalLM.from_pretrained(config.model.name), replies, 1.0)


@pytest.mark.parametrize("flash", [False, True])
async def test_a_document_is_computed_once_for_all_stages(settings_with, monkeypatch, flash):
    config = settings_with().config
    players, rows = await sampler_for(config, ()), []
    if flash:
        lay_out_for_flash(players._policy_model, monkeypatch)
    players._policy_model.model.get_input_embeddings().register_forward_pre_hook(
        lambda _, given: rows.append(given[0].numel())
    )
    model = AutoModelForCausalLM.from_pretrained(config.model.name)

    async def play(game):
        document = tuple(Random(game).choices(range(3, 1000), k=700))
        ballot, views = document + (9,) * 300, [(*document, 7)] * 2 + [(*document[:100], 8)]
        for prompts in (views, [ballot] * 2):
            asked = [TokenPrompt(prompt, 2, seed) for seed, prompt in enumerate(prompts)]
            assert_sampled_from(model, await players.generate(ASK, asked, 1.0), 1.0)
        cued = [ballot, (*ballot, 5, 6)]
        odds = await players.next_token_logprobs(ASK, cued, (4, 5), 1.0)
        for prompt, found in zip(cued, odds.logprobs, strict=True):
            logits = model(torch.tensor([prompt])).logits[0, -1, [4, 5]]
            assert found == pytest.approx(logits.log_softmax(0).tolist(), abs=1e-4)

    await asyncio.gather(play(1), play(2))
    assert sum(rows) == 2 * ((702 + 3) + (300 + 2) + 3)

    prompts = [TokenPrompt(tuple(range(10, 110)), 1, 0)]
    await players.generate(ASK, prompts, 1.0)
    await players.load(Policy(1, None))
    await players.generate(ASK, prompts, 1.0)
    assert rows[-2:] == [100, 100]  # nothing of older weights is recalled


async def test_tokens_are_drawn_as_often_as_they_are_likely(settings_with):
    config = settings_with().config
    players = await sampler_for(config)
    replies = await players.generate(
        ASK, [TokenPrompt((5, 6), 1, seed) for seed in range(4000)], 0.3
    )
    logits = AutoModelForCausalLM.from_pretrained(config.model.name)(torch.tensor([[5, 6]])).logits
    likeliest = (logits[0, -1] / 0.3).softmax(0).topk(3)
    counts = Counter(reply.tokens[0] for reply in replies)
    seen = [counts[token] / 4000 for token in likeliest.indices.tolist()]
    assert seen == pytest.approx(likeliest.values.tolist(), abs=0.025)


async def test_temperature_zero_gives_what_greedy_generate_does(settings_with):
    config, prompts = settings_with().config, uneven_game(3)
    replies = await (await sampler_for(config)).generate(ASK, prompts, 0.0)
    model = AutoModelForCausalLM.from_pretrained(config.model.name)
    for prompt, reply in zip(prompts, replies, strict=True):
        ids = torch.tensor([prompt.tokens])
        [expected] = model.generate(
            ids, attention_mask=ids >= 0, do_sample=False, max_new_tokens=prompt.max_tokens
        )
        assert list(reply.sequence) == expected.tolist()


async def test_games_share_passes_and_a_prefix_is_computed_once(settings_with):
    players, widths = await sampler_for(settings_with().config, ()), []
    embedding = players._policy_model.model.get_input_embeddings()
    embedding.register_forward_hook(lambda _module, inputs, _out: widths.append(inputs[0].numel()))
    games = [
        [TokenPrompt((game,) * 100, 2 + seat % 2, seat) for seat in range(5)] for game in range(4)
    ]
    await asyncio.gather(*(players.generate(ASK, prompts, 1.0) for prompts in games))
    assert widths == [400, 20, 8]


def test_every_end_token_of_the_model_is_known(tokenizer):
    assert tokenizer.end_tokens == {END, OTHER_END}


def test_an_id_beyond_the_tokenizer_reads_as_nothing(tokenizer):
    assert tokenizer.decode((*tokenizer.text("the"), 1023)) == "the"


@pytest.mark.parametrize("ballot", ["reasoned", "scored"])
async def test_the_trainer_sees_what_was_sampled(settings_with, prompter_with, tokenizer, ballot):
    overrides = ("game.temperature=0.7", f"game.ballot={ballot}", "game.max_output_tokens=30")
    method = SpyGame(settings_with(*overrides))
    config, sampler = method.config, await sampler_for(method.config)
    model_moves = method.moves(TurnSampler(prompter_with(*overrides), sampler, game=1, seed=0))
    performances = await model_moves.perform(DEAL, DEAL.seats)
    outputs = [move.text for move in performances.values()]
    assert len(set(outputs)) == 5
    answers = [move.actions[-1].tokens for move in performances.values()]
    assert any(tokenizer.text(tokenizer.decode(tokens)) != tokens for tokens in answers)

    votes = await model_moves.vote(DEAL, outputs, DEAL.seats)
    for stage, moves in [(SpyRole.PERFORMER, performances), (SpyRole.DETECTOR, votes)]:
        examples = [Experience(stage, move.actions, 1.0) for move in moves.values()]
        report = learner_of(config).update([examples])
        assert report.logprob_gap < 1e-4
        assert report.loss == pytest.approx(-1, abs=1e-4)  # so every ratio is 1


@pytest.mark.parametrize("adapters", [False, True])
async def test_a_reload_takes_effect_on_the_same_prompt(settings_with, tmp_path, adapters):
    separate = ["model.policies=separate", "model.lora_rank=4"] if adapters else []
    config = settings_with("train.lr=0.02", *separate).config
    players, prompts = await sampler_for(config), uneven_game(0)
    before = await players.generate(ASK, prompts, 1.0)
    learner = learner_of(config)
    learner.update([made_up_game(0)])
    learner.publish(tmp_path).result()
    await players.load(Policy(1, tmp_path))
    for stage, adapter in [(SpyRole.PERFORMER, "performer"), (SpyRole.DETECTOR, "detector")]:
        model = AutoModelForCausalLM.from_pretrained(config.model.name if adapters else tmp_path)
        model = PeftModel.from_pretrained(model, tmp_path / adapter) if adapters else model
        after = await players.generate(SamplingRequest(1, stage), prompts, 1.0)
        assert_sampled_from(model, after, 1.0)
        assert (before[0].version, after[0].version) == (0, 1)
        assert before[0].logprobs[0] != pytest.approx(after[0].logprobs[0], abs=1e-3)


async def test_after_a_failed_reload_nothing_is_sampled(settings_with, tmp_path):
    players = await sampler_for(settings_with().config)
    with pytest.raises(SamplerDownError, match="cannot read"):
        await players.load(Policy(1, tmp_path))
    with pytest.raises(SamplerDownError):
        await players.generate(ASK, uneven_game(0), 1.0)


@pytest.mark.parametrize("options", [{}, {"sliding_window": 16}], ids=["tree", "rows"])
async def test_a_continuation_has_the_models_own_logprobs(settings_with, model_of, options):
    folder = model_of("mistral", **{"sliding_window": None} | options)
    sampler = await sampler_for(settings_with(f"model.name={folder}").config)
    prompts, continuation = [each.tokens for each in uneven_game(5)], (7, 8, 9, 7)
    found = await sampler.continuation_logprobs(ASK, prompts, continuation)
    replies = [Reply(p + continuation, each, 0) for p, each in zip(prompts, found, strict=True)]
    assert [len(each) for each in found] == [4] * len(prompts)
    assert_sampled_from(AutoModelForCausalLM.from_pretrained(folder), replies, 1.0)


async def test_a_frozen_role_keeps_the_starting_model(settings_with, tmp_path):
    config = settings_with("train.lr=0.02", "model.lora_rank=4").config
    roles = [*roles_of(config), Role("reader", frozen=True)]
    sampler = LocalSampler(config, Needs(roles, frozenset(), 2048), TorchThread())
    learner = Learner(config, roles)
    learner.update([made_up_game(0)])
    learner.publish(tmp_path).result()
    await sampler.load(Policy(1, tmp_path))
    start = AutoModelForCausalLM.from_pretrained(config.model.name)
    trained = PeftModel.from_pretrained(deepcopy(start), tmp_path / "shared")
    for role, model in [("performer", trained), ("reader", start), ("performer", trained)]:
        replies = await sampler.generate(SamplingRequest(1, role), uneven_game(0), 1.0)
        assert_sampled_from(model, replies, 1.0)


@torch.no_grad()
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_packed_layer_follows_its_weight(dtype):
    if dtype is torch.bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        dtype = torch.float32  # such a processor packs nothing in bf16
    torch.manual_seed(0)
    layer = torch.nn.Linear(64, 50, dtype=dtype)
    packed = PackedLinear(layer.weight, layer.bias)
    for rows in (1, 2, 20, 96, 97, 20):
        layer.weight.copy_(torch.randn(50, 64) / 8)
        inputs = torch.randn(64, rows, dtype=dtype).T[None]
        torch.testing.assert_close(
            packed(inputs), layer(inputs), atol=2e-2 if dtype is torch.bfloat16 else 1e-5, rtol=0
        )
