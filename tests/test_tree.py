import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModelForCausalLM

from spyrl_server.config.schema import ModelConfig
from spyrl_server.episode.actions import Reply
from spyrl_server.episode.prefixes import fold, folded_size, unfold
from spyrl_server.episode.rollout import Rollout, Sample
from spyrl_server.episode.turns import GAME
from spyrl_trainer.model import head
from spyrl_trainer.update.loss import logprobs_under
from tests.games import lay_out_for_flash, made_up_game, naive_logprobs, policy_of, relative_error
from tests.tiny import VOCABULARY

SLIDING = {"use_sliding_window": True, "sliding_window": 16, "max_window_layers": 1}
DYNAMIC = {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}}


def actions_of(*games):
    return [action for game in games for example in game for action in example.actions]


def network_of(folder):
    return policy_of(ModelConfig(name=str(folder), dtype="float32"))


@given(st.lists(st.lists(st.integers(0, 2), min_size=1).map(tuple)))
def test_folding_keeps_each_prefix_once(sequences):
    assert set(unfold(fold(sequences).values())) == set(sequences)
    prefixes = {each[: n + 1] for each in sequences for n in range(len(each))}
    assert folded_size(sequences) == len(prefixes)


def test_a_rollout_sends_its_document_once_and_comes_back_the_same():
    game = made_up_game(0)
    samples = tuple(Sample(e.role, "text", e.actions, {GAME: e.advantage}) for e in game)
    rollout = Rollout(7, 3, samples, {"spy": 2, "choices": [3, None, 1]})
    assert Rollout.decode(rollout.encode()) == rollout
    assert (
        rollout.encode().count(",".join(map(str, game[0].actions[0].prompt[10:20])).encode()) == 1
    )


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {"sliding_window": None}) for kind in ("mistral", "olmo2", "qwen2", "smollm3")),
        ("llama", {"tie_word_embeddings": False, "attention_dropout": 0.5}),
        ("qwen3", SLIDING),
        ("mistral", {"sliding_window": 16}),
        ("gemma2", {"sliding_window": 16, "attention_dropout": 0.5, "attn_logit_softcapping": 0.5}),
        ("llama", DYNAMIC),
    ],
)
def test_logprobs_and_gradients_equal_a_naive_loop(model_of, monkeypatch, kind, options):
    policy_model = network_of(model_of(kind, **options))
    monkeypatch.setitem(head.LOGITS_IN_A_CHUNK, policy_model.device.type, 17 * VOCABULARY)
    policy_model.prepare_to_train(gradient_checkpointing=True)
    assert policy_model.why_rows is None
    plain = AutoModelForCausalLM.from_pretrained(
        model_of(kind, **options), attn_implementation="eager"
    ).to(policy_model.device)
    actions = actions_of(made_up_game(1), made_up_game(2))

    got = logprobs_under(policy_model, actions, 0.7)
    expected = torch.cat([naive_logprobs(plain, action, 0.7) for action in actions])
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=0)

    weights = torch.randn_like(got)
    for logprobs in (got, expected):
        (logprobs * weights).sum().backward()
    for ours, theirs in zip(policy_model.model.parameters(), plain.parameters(), strict=True):
        assert relative_error([ours.grad], [theirs.grad]) < 1e-4


@pytest.mark.parametrize("flash", [False, True])
@pytest.mark.parametrize("window", [None, 300])
def test_both_kinds_of_attention_serve_long_and_short_branches(
    model_of, monkeypatch, flash, window
):
    folder = model_of("mistral", sliding_window=window)
    policy_model = network_of(folder)
    if flash:
        lay_out_for_flash(policy_model, monkeypatch)
    plain = AutoModelForCausalLM.from_pretrained(folder).to(policy_model.device)
    actions = actions_of(made_up_game(1, 1600), *map(made_up_game, range(2, 6)))
    got = logprobs_under(policy_model, actions, 1.0)
    expected = torch.cat([naive_logprobs(plain, action, 1.0) for action in actions])
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=0)
    (got.sum() + expected.sum()).backward()
    ours, theirs = (
        [each.grad for each in model.parameters()] for model in (policy_model.model, plain)
    )
    assert relative_error(ours, theirs) < 1e-4


def test_two_games_in_one_row_do_not_see_each_other(model_of):
    policy_model, first = network_of(model_of()), actions_of(made_up_game(1))
    alone = logprobs_under(policy_model, first, 1.0)
    for other in (2, 3, 4):
        packed = logprobs_under(policy_model, first + actions_of(made_up_game(other)), 1.0)
        torch.testing.assert_close(packed[: len(alone)], alone, atol=1e-5, rtol=0)


def test_logits_come_in_chunks_and_only_where_there_is_loss(model_of):
    tokenizer, shapes = 150_000, []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            if function is torch.ops.aten.mm.default and result.size(1) == tokenizer:
                shapes.append(result.size(0))
            return result

    policy_model = network_of(model_of(vocab_size=tokenizer, max_position_embeddings=16384))
    reply = Reply(tuple(range(16384)), (0.0,) * 1024, 0)
    with Watch():
        logprobs = logprobs_under(policy_model, [reply], 1.0)
        assert sum(shapes) == 1024
        logprobs.sum().backward()
    assert max(shapes) * tokenizer <= head.LOGITS_IN_A_CHUNK[policy_model.device.type]
