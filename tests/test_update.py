from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from datasets import Dataset
from peft import PeftModel
from transformers import AutoModelForCausalLM
from trl import GRPOConfig, GRPOTrainer

from spyrl_server.episode.training_items import SelectionExample
from spyrl_server.methods.spy.schedule import Phase
from spyrl_server.methods.spy.types import SpyRole
from spyrl_trainer.engine.pytorch import TorchEngine
from spyrl_trainer.update.learner import Learner, Report
from spyrl_trainer.update.packing import micro_batches
from tests.games import (
    learner_of,
    made_up_game,
    naive_logprobs,
    naive_loss,
    only,
    relative_error,
    roles_of,
)

GAMES = [made_up_game(seed) for seed in range(4)]
SEPARATE = ("model.policies=separate", "model.lora_rank=4")


@pytest.fixture
def config_with(settings_with):
    base = ("game.temperature=0.7", "train.kl=0.1", "train.minibatches=1")
    return lambda *overrides: settings_with(*base, *overrides).config


def masters(learner, adapter=None):
    parameters = learner.policy_model.trained[adapter].values()
    return [learner.engine.read(each, "weights").clone() for each in parameters]


def moved(before, after):
    return [new - old for old, new in zip(before, after, strict=True)]


@pytest.mark.parametrize(
    "cut",
    [
        "train.micro_batch_tokens=100000",
        "train.micro_batch_tokens=800",
        "train.micro_batch_tokens=250",
        "train.prefix_tree=false",
    ],
)
def test_the_weights_are_plain_pytorchs_however_the_step_is_cut(config_with, cut):
    config = config_with("train.minibatches=2", "train.max_grad_norm=0.5", cut)
    learner = learner_of(config)
    start = masters(learner)
    report = learner.update(GAMES)

    model = AutoModelForCausalLM.from_pretrained(config.model.name).to(learner.policy_model.device)
    reference = deepcopy(model)
    optimizer = torch.optim.Adam(model.parameters(), config.train.lr)
    losses, norms = [], []
    for games in (GAMES[:2], GAMES[2:]):
        optimizer.zero_grad()
        losses.append(naive_loss(model, reference, games, config))
        losses[-1].backward()
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5))
        optimizer.step()
    assert relative_error(moved(start, masters(learner)), moved(start, model.parameters())) < 1e-3
    assert report.loss == pytest.approx(sum(losses).item() / 2, rel=1e-4)
    assert report.grad_norm == pytest.approx(sum(norms).item() / 2, rel=1e-4)


def test_micro_batches_keep_to_the_budget_and_keep_games_whole():
    for budget, count in [(100_000, 1), (1000, 2), (500, 4)]:
        [batches] = micro_batches(GAMES, budget)
        assert len(batches) == count
        assert all(any(set(game) <= set(batch) for batch in batches) for game in GAMES)
    [batches] = micro_batches(GAMES, 0)
    assert sorted(map(len, batches)) == [1] * 16 + [2] * 4  # scored votes share their passes


def test_the_gradient_is_trls(config_with, tmp_path):
    config = config_with()
    gradients = []

    class Recording(TorchEngine):
        def step(self, rates):
            gradients[:] = [master.grad.clone() for master in self._masters.values()]
            return super().step(rates)

    learner = Learner(config, roles_of(config), Recording)
    games = [
        [replace(e, actions=e.actions[:1]) for e in game] for game in only(SpyRole.PERFORMER, GAMES)
    ]
    learner.update(games)  # leave the starting model, so that the KL term counts
    learner.publish(tmp_path).result()
    learner.update(games)

    arguments = GRPOConfig(
        output_dir=tmp_path / "trl",
        loss_type="dapo",
        beta=config.train.kl,
        epsilon=config.train.clip,
        temperature=config.game.temperature,
        use_bias_correction_kl=False,
        use_cpu=True,
        bf16=False,
        report_to=[],
    )
    trl = GRPOTrainer(
        config.model.name,
        reward_funcs=lambda **_: [],
        args=arguments,
        train_dataset=Dataset.from_dict({"prompt": ["unused"]}),
    )
    trl.model.load_state_dict(AutoModelForCausalLM.from_pretrained(tmp_path).state_dict())
    trl.current_gradient_accumulation_steps = 1
    examples = [example for game in games for example in game]
    replies = [example.actions[0] for example in examples]

    def padded(rows, side="right"):
        tensors = [torch.as_tensor(row) for row in rows]
        return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_side=side)

    with torch.no_grad():
        reference = [naive_logprobs(trl.ref_model, reply, trl.temperature) for reply in replies]
    prompts, completions = (
        padded((r.prompt for r in replies), "left"),
        padded(r.tokens for r in replies),
    )
    inputs = {
        "prompt_ids": prompts,
        "prompt_mask": (prompts > 0).long(),
        "completion_ids": completions,
        "completion_mask": (completions > 0).long(),
        "advantages": torch.tensor([example.advantage for example in examples]),
        "old_per_token_logps": padded(reply.logprobs for reply in replies),
        "ref_per_token_logps": padded(reference),
        "num_items_in_batch": (completions > 0).sum(),
    }
    trl.compute_loss(trl.model.train(), inputs).backward()
    assert relative_error(gradients, [each.grad for each in trl.model.parameters()]) < 1e-4


def test_a_step_with_no_signal_moves_nothing(config_with):
    learner = learner_of(config_with())
    start = masters(learner)
    report = learner.update([[replace(e, advantage=0.0) for e in g] for g in GAMES])
    assert (report.loss, report.kl, report.grad_norm) == (0, 0, 0)
    assert report.logprob_gap > 0.1  # the made-up sampler is still compared
    assert not any(change.any() for change in moved(start, masters(learner)))


def test_a_game_with_no_signal_is_not_computed_but_its_tokens_count(config_with):
    config, silent = config_with("train.kl=0"), [replace(e, advantage=0.0) for e in GAMES[1]]
    model = AutoModelForCausalLM.from_pretrained(config.model.name)
    naive_loss(model, model, [GAMES[0], silent], config).backward()
    learner, passes = learner_of(config), []
    learner.policy_model.register_forward_pre_hook(lambda _, given: passes.append(given[0]))
    norm = torch.nn.utils.get_total_norm([each.grad for each in model.parameters()])
    assert learner.update([GAMES[0], silent]).grad_norm == pytest.approx(norm.item(), rel=1e-4)
    assert {query.context[:20] for query in passes.pop()} == {GAMES[0][0].actions[0].prompt[:20]}
    assert not passes


def test_a_decoy_adds_the_cross_entropy_of_naming_it(config_with):
    config, verdict = config_with("train.kl=0"), GAMES[1][-1].actions[0]
    decoy = SelectionExample("detector", verdict.sequences, verdict.no_yes, weight=3.0)
    model = AutoModelForCausalLM.from_pretrained(config.model.name)
    naming = naive_logprobs(model, replace(verdict, choice=1), config.game.temperature).sum()
    loss = naive_loss(model, model, GAMES[:1], config) - 3 * naming / sum(
        e.tokens for e in GAMES[0]
    )
    loss.backward()
    report = learner_of(config).update([[*GAMES[0], decoy]])
    norm = torch.nn.utils.get_total_norm([each.grad for each in model.parameters()])
    assert (report.loss, report.grad_norm) == pytest.approx((loss.item(), norm.item()), rel=1e-4)


def test_a_gradient_that_is_not_finite_moves_nothing(config_with):
    learner = learner_of(config_with())
    start = masters(learner)
    learner.update([[replace(e, advantage=torch.inf) for e in GAMES[0]]])
    assert not any(change.any() for change in moved(start, masters(learner)))


def test_a_tiny_learning_rate_moves_bf16_weights(config_with):
    learner = learner_of(config_with("model.dtype=bfloat16", "train.lr=1e-6"))
    start = masters(learner)
    for _ in range(3):
        learner.update(GAMES)
    change = torch.cat([each.flatten() for each in moved(start, masters(learner))])
    assert change.abs().median() == pytest.approx(3e-6, rel=0.1)
    for parameter, master in zip(
        learner.policy_model.model.parameters(), masters(learner), strict=True
    ):
        assert torch.equal(parameter, master.bfloat16())


def test_the_idle_adapter_does_not_move_by_a_bit(config_with):
    learner = learner_of(config_with(*SEPARATE, "train.detector_lr=0.01"))
    for phase in [Phase.DETECTION, Phase.PERFORMING, Phase.DETECTION, Phase.JOINT]:
        before = {name: masters(learner, name) for name in ("performer", "detector")}
        learner.update(GAMES if phase is Phase.JOINT else only(*phase.roles, GAMES))
        for name, stage, rate in [
            ("performer", SpyRole.PERFORMER, 1e-3),
            ("detector", SpyRole.DETECTOR, 1e-2),
        ]:
            largest = max(each.abs().max() for each in moved(before[name], masters(learner, name)))
            assert largest == (pytest.approx(rate, rel=0.1) if stage in phase.roles else 0)


def test_a_published_adapter_loads_in_peft_and_its_kl_is_to_the_base(config_with, tmp_path):
    config = config_with(*SEPARATE, "train.lr=0.01")
    learner, games = learner_of(config), only(SpyRole.DETECTOR, GAMES)
    learner.update(GAMES)
    learner.publish(tmp_path).result()
    base = AutoModelForCausalLM.from_pretrained(config.model.name).to(learner.policy_model.device)
    adapted = PeftModel.from_pretrained(deepcopy(base), tmp_path / "detector")
    report = learner.update(games)
    assert report.kl > 0.01
    assert report.loss == pytest.approx(naive_loss(adapted, base, games, config).item(), rel=1e-4)


@pytest.mark.parametrize("overrides", [(), SEPARATE, ("model.dtype=bfloat16",)])
def test_a_restored_learner_goes_on_as_if_it_had_not_stopped(config_with, tmp_path, overrides):
    first, second = (learner_of(config_with(*overrides)) for _ in range(2))
    first.update(only(SpyRole.DETECTOR, GAMES))
    first.save(tmp_path).result()
    second.restore(tmp_path)
    for learner in (first, second):
        learner.update(GAMES)
    for adapter in first.policy_model.adapters:
        torch.testing.assert_close(
            masters(second, adapter), masters(first, adapter), atol=1e-6, rtol=0
        )


def test_games_with_nothing_sampled_move_nothing(config_with):
    learner = learner_of(config_with())
    start = masters(learner)
    assert learner.update([[], []]) == Report(0, 0, 0, 0)
    assert not any(change.any() for change in moved(start, masters(learner)))


def test_roles_in_turn_learn_as_in_updates_of_their_own(settings_with):
    config, games = settings_with().config, [made_up_game(seed, 20) for seed in range(3)]
    together, apart, roles = learner_of(config), learner_of(config), list(reversed(SpyRole))
    together.update(games, in_turn=roles)
    for role in roles:
        apart.update(only(role, games))
    assert all(
        map(
            torch.equal,
            *(each.policy_model.parameters() for each in (together, apart)),
            strict=True,
        )
    )
