"""The vLLM players against a real server with two data-parallel ranks, in bf16."""

import asyncio
import re
from dataclasses import replace

import httpx
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from spyrl_server.config.settings import load_settings
from spyrl_server.episode.actions import Reply
from spyrl_server.errors import EpisodeError, SamplerDownError, UserError
from spyrl_server.methods.spy.game import SpyGame
from spyrl_server.methods.spy.types import SpyRole
from spyrl_server.play.method import needs_of
from spyrl_server.sampling.prompts import Prompter
from spyrl_server.sampling.sampler import Policy, SamplingRequest, TokenPrompt
from spyrl_server.sampling.vllm.options import check_server
from spyrl_server.sampling.vllm.sampler import VllmSampler
from spyrl_trainer.inference.sampler import LocalSampler
from spyrl_trainer.inference.torch_thread import TorchThread
from tests.games import learner_of, made_up_game, naive_logprobs, needs_of_game
from tests.processes import assert_books_balance, metrics_of, started, wait_until
from tests.stack import SMALL, stack_for, vllm_service
from tests.tiny import END, OTHER_END

pytestmark = pytest.mark.anyio

PROMPT = tuple(range(10, 310))
ASKS = [SamplingRequest(game, SpyRole.PERFORMER) for game in (0, 1)]  # one for each rank


@pytest.fixture(scope="module")
def overrides(model_of):
    model = model_of(
        "qwen3",
        hidden_size=64,
        head_dim=32,
        initializer_range=0.1,
        generation={"do_sample": True, "top_k": 1},
    )
    return [f"model.name={model}", "model.dtype=bfloat16"]


@pytest.fixture(scope="module")
def stack(tmp_path_factory, corpus, overrides):
    with stack_for(tmp_path_factory.mktemp("vllm"), corpus, *overrides, players="0,1").up(
        "vllm"
    ) as stack:
        stack.services["vllm"].wait_until_healthy()
        yield stack


@pytest.fixture
def players_with(stack, overrides, tokenizer):
    def players_with(*more, run="run"):
        settings = load_settings("summarization", [*SMALL, *overrides, *more])
        prompter = Prompter(settings.task, settings.config.game, tokenizer)
        return VllmSampler(
            stack.url("vllm"), settings.config, needs_of(SpyGame(settings), prompter), run
        )

    return players_with


@pytest.fixture
def trained(overrides, tmp_path):
    """Published weights before and after one update."""

    def trained(rate):
        learner = learner_of(
            load_settings("summarization", [*overrides, f"train.lr={rate}"]).config
        )
        learner.publish(tmp_path / "0").result()
        learner.update([made_up_game(0)])
        learner.publish(tmp_path / "1").result()
        return Policy(0, tmp_path / "0"), Policy(1, tmp_path / "1")

    return trained


def gap(policy, replies, temperature=1.0):
    model = AutoModelForCausalLM.from_pretrained(policy.weights, dtype="float32")
    gaps = [
        abs(ours - theirs)
        for reply in replies
        for ours, theirs in zip(
            reply.logprobs, naive_logprobs(model, reply, temperature).tolist(), strict=True
        )
    ]
    return sum(gaps) / len(gaps)


@pytest.mark.parametrize("kind", ["vllm", "local"])
async def test_both_kinds_of_players_keep_the_contract(players_with, overrides, trained, kind):
    config = load_settings("summarization", overrides).config
    players = (
        players_with()
        if kind == "vllm"
        else LocalSampler(config, needs_of_game(config, {END, OTHER_END}), TorchThread())
    )
    policies = trained(0.02)
    for policy, other in (policies, policies[::-1]):
        await players.load(policy)
        for ask in ASKS:
            prompts = [
                TokenPrompt(PROMPT[: 300 - (seat == 2)], 12, 100 * seat) for seat in range(5)
            ]
            replies = await players.generate(ask, prompts, 0.7)
            assert [(r.prompt, r.version) for r in replies] == [
                (p.tokens, policy.version) for p in prompts
            ]
            assert len({reply.tokens for reply in replies}) == 5
            assert gap(policy, replies, 0.7) < 0.03
            assert gap(other, replies, 0.7) > 0.3

        odds = await players.next_token_logprobs(ASKS[0], [PROMPT, PROMPT[:9]], (7, 5, 900), 0.5)
        model = AutoModelForCausalLM.from_pretrained(policy.weights, dtype="float32")
        for prompt, logprobs in zip([PROMPT, PROMPT[:9]], odds.logprobs, strict=True):
            logits = model(torch.tensor([prompt])).logits[0, -1, [7, 5, 900]]
            assert logprobs == pytest.approx((logits / 0.5).log_softmax(0).tolist(), abs=0.1)

        prompts, continuation = [PROMPT, PROMPT[:9]], (7, 5, 900, 7)
        found = await players.continuation_logprobs(ASKS[0], prompts, continuation)
        read = [Reply(p + continuation, each, 0) for p, each in zip(prompts, found, strict=True)]
        assert gap(policy, read) < 0.03

        [greedy] = await players.generate(ASKS[0], [TokenPrompt(PROMPT, 12, 1)], 0.0)
        rows = model(torch.tensor([greedy.sequence])).logits[0, len(PROMPT) - 1 : -1]
        taken = rows[range(len(rows)), list(greedy.tokens)]
        assert taken.tolist() == pytest.approx(rows.amax(1).tolist(), abs=0.1)


async def test_a_skipped_reload_is_caught_at_a_rate_of_1e_6(players_with, trained, monkeypatch):
    players, (before, after) = players_with(), trained(1e-6)
    await players.load(before)
    assert (
        gap(after, await players.generate(ASKS[0], [TokenPrompt(PROMPT, 12, 0)], 1.0)) < 0.03
    )  # no sign
    call = players._servers[0]._on_every_rank

    async def skipping(method, **arguments):
        if method != "reload_weights":
            await call(method, **arguments)

    with monkeypatch.context() as patch:
        patch.setattr(players._servers[0], "_on_every_rank", skipping)
        with pytest.raises(SamplerDownError, match="collective_rpc"):
            await players.load(after)
    waiting = asyncio.ensure_future(players.generate(ASKS[0], [TokenPrompt(PROMPT, 2, 0)], 1.0))
    assert not (await asyncio.wait([waiting], timeout=1))[0]
    await players.load(after)
    assert (await waiting)[0].version == 1


async def test_nothing_is_played_with_a_stale_output_head(players_with, trained):
    """Where a file does not name a tied head, a backend may keep its copy of the last one."""
    players, (before, after) = players_with(), trained(0.02)
    await players.load(before)
    tensors = load_file(file := after.weights / "model.safetensors")
    save_file({name: each for name, each in tensors.items() if name != "lm_head.weight"}, file)
    [refusal] = await asyncio.gather(players.load(after), return_exceptions=True)
    if refusal:
        assert "lm_head.weight is not the one" in str(refusal)
    else:
        assert gap(after, await players.generate(ASKS[0], [TokenPrompt(PROMPT, 12, 0)], 1.0)) < 0.03


async def test_a_failed_reload_is_mended_by_a_good_one(players_with, trained, tmp_path):
    players, (policy, _) = players_with(), trained(1e-6)
    (tmp_path / "empty").mkdir()
    with pytest.raises(SamplerDownError):
        await players.load(Policy(9, tmp_path / "empty"))
    await players.load(policy)
    for ask in ASKS:
        assert gap(policy, await players.generate(ask, [TokenPrompt(PROMPT, 12, 0)], 1.0)) < 0.03


async def test_another_runs_weights_are_never_taken_for_ours(players_with, trained):
    ours, theirs, policies = players_with(), players_with(run="other"), trained(0.02)
    await ours.load(policies[0])
    await theirs.load(policies[1])
    with pytest.raises(SamplerDownError, match="another run's weights"):
        await ours.generate(ASKS[0], [TokenPrompt(PROMPT, 2, 0)], 1.0)
    with pytest.raises(SamplerDownError, match="not the base ones"):
        await ours.load(Policy(0, None))


async def test_a_request_that_is_refused_fails_alone(players_with, trained):
    players, (policy, _) = players_with(), trained(1e-6)
    await players.load(policy)
    with pytest.raises(EpisodeError, match="400"):
        await players.generate(ASKS[0], [TokenPrompt(PROMPT * 20, 2, 0)], 1.0)
    assert gap(policy, await players.generate(ASKS[0], [TokenPrompt(PROMPT, 12, 0)], 1.0)) < 0.03


async def test_an_aborted_reply_is_asked_for_again(players_with, trained, stack, monkeypatch):
    players, (policy, _) = players_with(), trained(1e-6)
    await players.load(policy)
    players._needs = replace(players._needs, end_tokens=frozenset())
    post, reasons = players._servers[0]._vllm.post, []

    async def watched(path, body, headers):
        answer = await post(path, body | {"ignore_eos": True}, headers)
        reasons.append(answer["choices"][0]["finish_reason"])
        return answer

    monkeypatch.setattr(players._servers[0]._vllm, "post", watched)
    await post("/pause?mode=keep")  # holds the request, so that it is there to be aborted
    writing = asyncio.ensure_future(players.generate(ASKS[0], [TokenPrompt((5,), 40, 0)], 1.0))
    await asyncio.sleep(1)
    await post("/pause?mode=abort")
    await post("/resume")
    assert len((await writing)[0].tokens) == 40
    assert reasons == ["abort", "length"]


async def test_a_game_stays_on_one_rank(players_with, trained, stack):
    def served():
        with stack.client("vllm") as vllm:
            found = re.findall(
                r'^vllm:prompt_tokens_total\{engine="(\d)".*} (\S+)',
                vllm.get("/metrics").text,
                re.M,
            )
        return [float(count) for _, count in sorted(found)]

    players = players_with()
    await players.load(trained(1e-6)[0])
    before = served()
    await players.generate(
        ASKS[1], [TokenPrompt(PROMPT[:length], 2, 0) for length in (50, 60, 70)], 1.0
    )
    assert [now - then for then, now in zip(before, served(), strict=True)] == [0, 180]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.name=another/model", "but model.name is another/model"),
        ("game.max_document_tokens=500", "--max-model-len"),
        ("model.lora_rank=8", "--enable-lora"),
    ],
)
async def test_a_server_that_does_not_suit_the_run_is_refused(players_with, override, message):
    with pytest.raises(UserError, match=message):
        await players_with(override).load(Policy(0, None))


def test_the_cache_is_known_and_raw_log_probabilities_are_refused(players_with, stack):
    players = players_with()
    with stack.client("vllm") as vllm:
        models, info = (
            vllm.get(path).json() for path in ("/v1/models", "/server_info?config_format=json")
        )
    served = check_server(models, info, players._servers[0]._config, players._needs.context)
    token_bytes = 2 * 2 * 2 * 32 * 2  # keys and values, layers, heads, their width, and bf16
    assert served.cached_tokens == pytest.approx(2**30 / token_bytes, rel=0.1)
    assert (served.replicas, served.heeds_priority) == (2, True)
    info["vllm_config"]["model_config"]["logprobs_mode"] = "raw_logprobs"
    with pytest.raises(UserError, match="--logprobs-mode processed_logprobs"):
        check_server(models, info, players._servers[0]._config, players._needs.context)


def test_a_run_on_two_servers_goes_on_when_one_is_killed(stack, overrides, corpus, tmp_path):
    run, log = tmp_path / "run", tmp_path / "log"
    own = [*SMALL, *overrides, f"run.dir={run}", f"data.paths=[{corpus}]", "server.port=0"]
    own += ["run.steps=8", "train.max_staleness=0", "train.lr=1e-2"]
    with vllm_service(load_settings("summarization", own), tmp_path) as second:
        both = f"server.players_url=[{stack.url('vllm')}, {second.url}]"
        with started("run", "summarization", *own, both, log=log) as process:
            wait_until(lambda: len(metrics_of(run)) >= 2, 300)
            served = httpx.get(f"{second.url}/metrics", trust_env=False).text
            second.kill()
            assert process.wait(300) == 0, log.read_text()
    assert re.search(r"^vllm:prompt_tokens_total\S* [1-9]", served, re.MULTILINE)
    assert "The other vLLM servers play on without one" in log.read_text()
    assert_books_balance(run, 8, 3)
    assert max(line["logprob_gap"] for line in metrics_of(run)) < 0.05
