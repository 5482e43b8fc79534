"""The policy in training: its updates, its weights for the sampler, and its checkpoints."""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from spyrl_server.config.schema import Config, TrainConfig
from spyrl_server.corpus.pictures import Pictures
from spyrl_server.episode.actions import Action, Reply
from spyrl_server.episode.lengths import Longest
from spyrl_server.episode.roles import Role, adapters_by_role
from spyrl_server.episode.training_items import (
    Experience,
    SelectionExample,
    TrainingItem,
    experiences_in,
    roles_with_signal,
    with_signal,
)
from spyrl_server.errors import UserError
from spyrl_server.progress import log
from spyrl_trainer.checkpoint.optimizer_state import restore_state, save_state
from spyrl_trainer.checkpoint.shards import shards_of
from spyrl_trainer.checkpoint.weights import untrained_weights, write_adapters, write_model
from spyrl_trainer.checkpoint.writing import Writing
from spyrl_trainer.engine.interface import Engine
from spyrl_trainer.engine.pytorch import TorchEngine
from spyrl_trainer.model.policy_model import PolicyModel
from spyrl_trainer.update.loss import logprobs_under, token_losses
from spyrl_trainer.update.memory_check import MemoryCheck, is_out_of_memory
from spyrl_trainer.update.packing import MicroBatch, micro_batches, split_evenly

_FILLER = Experience("", (Reply((0, 0), (0.0,), 0),), 0.0)


@dataclass(frozen=True)
class Report:
    """The figures of one update, as means over its optimizer steps."""

    loss: float
    kl: float
    grad_norm: float
    logprob_gap: float


@dataclass(frozen=True)
class _Compared:
    """Means over the sampled tokens that were computed."""

    kl: float
    gap: float


@dataclass(frozen=True)
class OptimizerStep:
    """The figures of one optimizer step."""

    loss: float
    grad_norm: float
    compared: _Compared | None
    """It is None if no sampled token was computed."""


class Learner:
    """Trains the policy on the items that a method has made of its games."""

    def __init__(
        self,
        config: Config,
        roles: Sequence[Role],
        engine: Callable[[PolicyModel, TrainConfig], Engine] = TorchEngine,
    ) -> None:
        self._config, train = config, config.train
        self._roles = [role for role in roles if not role.frozen]
        self._adapters = adapters_by_role(config.model, self._roles)
        self.policy_model = PolicyModel(
            config.model,
            roles,
            tree=train.prefix_tree,
            seed=config.run.seed,
            pictures=Pictures.of(config),
        )
        self.policy_model.prepare_to_train(gradient_checkpointing=train.gradient_checkpointing)
        self.micro_batch_tokens = train.micro_batch_tokens
        if self.policy_model.why_rows:
            log.warning(
                "Training one sample a row, which is slower: %s.", self.policy_model.why_rows
            )
            self.micro_batch_tokens = 0
        self._frozen_start = None
        if train.kl and not config.model.lora_rank:
            start = PolicyModel(
                config.model, roles, tree=train.prefix_tree, pictures=Pictures.of(config)
            )
            self._frozen_start = start.requires_grad_(False)
        self._untrained = untrained_weights(self.policy_model)  # before an engine splits them
        self._shards = shards_of(self.policy_model.all_trained)
        self.engine = engine(self.policy_model, train)
        self._steps = dict.fromkeys(self.policy_model.adapters, 0)

    def update(
        self,
        games: Sequence[Sequence[TrainingItem]],
        max_gap: float = math.inf,
        in_turn: Sequence[str] = (),
    ) -> Report:
        """Nothing moves if the sampler's log-probabilities are over `max_gap` from ours."""
        count = self._config.train.minibatches
        first, *rest = (
            each for turn in _turns(games, in_turn) for each in split_evenly(turn, count)
        )
        # An update with no signal must still show a sampler that has other weights.
        sampled = [] if roles_with_signal(*first) else experiences_in(*games)
        spot_check = self._spot_check(sampled[0]) if sampled else None
        done = [] if spot_check and not spot_check.gap <= max_gap else [self.step(first, max_gap)]
        checked = spot_check or (done[0].compared if done[0] else None)
        if checked is None or checked.gap <= max_gap:
            done += map(self.step, rest)
        steps = [step for step in done if step]
        compared = [each for each in (spot_check, *(step.compared for step in steps)) if each]
        return Report(
            loss=fmean([step.loss for step in steps] or [0.0]),
            kl=fmean([each.kl for each in compared] or [0.0]),
            grad_norm=fmean([step.grad_norm for step in steps] or [0.0]),
            # The later gaps include this update's own steps.
            logprob_gap=compared[0].gap if compared else 0.0,
        )

    def check_memory(self, longest: Sequence[Longest]) -> None:
        """Run each role's largest pass, forward and back, with no weight. Nothing moves."""
        shape, train = self.policy_model.layout, self._config.train
        games = math.ceil(train.games_per_step / train.minibatches / self.engine.ranks)
        check = MemoryCheck(longest, shape.vocab_size, games)
        try:
            for role in dict.fromkeys(each.role for each in longest):
                self.policy_model.use(self._adapters[role])
                self._backward([_FILLER], weight=0.0)  # a real pass can meet earlier gradients
                largest = check.largest_pass(role, self.micro_batch_tokens, self.policy_model.fill)
                self._backward(largest, weight=0.0)
            self.engine.step({})
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise UserError(
                "the largest pass that these settings allow does not fit in memory: lower "
                "train.micro_batch_tokens or game.max_document_tokens, or set model.lora_rank"
            ) from error

    def publish(self, folder: Path) -> Writing:
        """Write the weights for the players, in the precision that they compute in."""
        if self._config.model.lora_rank:
            return write_adapters(self.policy_model, self.engine, folder)
        return write_model(self.policy_model, self.engine, self._shards, self._untrained, folder)

    def save(self, folder: Path) -> Writing:
        """Whole fp32 tensors by name, so that any number of ranks can take them up."""
        return save_state(self.policy_model, self.engine, self._shards, self._steps, folder)

    def restore(self, folder: Path) -> None:
        self._steps = restore_state(self.policy_model, self.engine, folder)

    def close(self) -> None:
        """One process has nothing to let go of."""

    def step(
        self, games: Sequence[Sequence[TrainingItem]], max_gap: float = math.inf
    ) -> OptimizerStep | None:
        """One optimizer step on the mean loss over all of these games' sampled tokens.

        A game with no signal is not computed: its tokens count in the mean, and its KL is lost.
        """
        tokens = sum(each.tokens for each in experiences_in(*games)) or 1
        games = [with_signal(game) for game in games]
        rates = self._rates({item.role for game in games for item in game})
        if not rates:
            return None
        sums = torch.zeros(3, device=self.policy_model.device)
        for adapter in rates:
            self.policy_model.use(adapter)
            own = [[e for e in game if self._adapters[e.role] == adapter] for game in games]
            by_rank = micro_batches(
                own, self.micro_batch_tokens, self.engine.ranks, self.policy_model.fill
            )
            mine = by_rank[self.engine.rank]
            for batch in mine:
                sums += self._backward(batch, weight=1 / tokens)
            for _ in range(max(map(len, by_rank)) - len(mine)):  # every rank joins every pass
                self._backward([_FILLER], weight=0.0)
        loss, kl, gap = self.engine.total(sums).tolist()
        computed = sum(experience.tokens for experience in experiences_in(*games))
        compared = _Compared(kl / computed, gap / computed) if computed else None
        if compared and not compared.gap <= max_gap:
            rates = {}
        norm = self.engine.step(rates)
        if math.isfinite(norm):
            self._steps |= {adapter: self._steps[adapter] + 1 for adapter in rates}
        return OptimizerStep(loss / tokens, norm, compared)

    @torch.no_grad()
    def _spot_check(self, experience: Experience) -> _Compared:
        """Every rank computes the same one."""
        self.policy_model.use(self._adapters[experience.role])
        _, kl, gap = (self._sums([experience]) / experience.tokens).tolist()
        return _Compared(kl, gap)

    def _backward(self, batch: MicroBatch, weight: float) -> Tensor:
        sums = self._sums(batch)
        self.engine.backward(sums[0] * weight)
        return sums.detach()

    def _sums(self, batch: MicroBatch) -> Tensor:
        """The batch's sums of the loss, the KL and the gap to the sampler."""
        experiences = experiences_in(batch)
        selections = [item for item in batch if isinstance(item, SelectionExample)]
        actions = [action for experience in experiences for action in experience.actions]
        # Every rank makes this pass, even one whose batch has no sampled token.
        reference = self._reference(actions or _FILLER.actions) if self._config.train.kl else None
        logprobs, named = logprobs_under(
            self.engine.module, [*actions, *selections], self._config.game.temperature
        ).split([sum(experience.tokens for experience in experiences), len(selections)])
        losses = token_losses(
            logprobs,
            sampled=logprobs.new_tensor([value for action in actions for value in action.logprobs]),
            reference=logprobs.detach() if reference is None else reference[: len(logprobs)],
            advantages=logprobs.new_tensor(
                [e.advantage for e in experiences for _ in range(e.tokens)]
            ),
            clip=self._config.train.clip,
            kl_weight=self._config.train.kl,
        )
        weights = named.new_tensor([each.weight for each in selections])
        loss = losses.loss.sum() - (weights * named).sum()
        return torch.stack([loss, losses.kl.sum(), losses.gap.sum()])

    @torch.no_grad()
    def _reference(self, actions: Sequence[Action]) -> Tensor:
        """The starting model: a frozen copy, or under LoRA the base weights themselves."""
        with nullcontext() if self._frozen_start else self.policy_model.without_adapters():
            model = self._frozen_start or self.engine.module
            return logprobs_under(model, actions, self._config.game.temperature)

    def _rates(self, roles: Collection[str]) -> dict[str | None, float]:
        """The learning rate of each adapter that these roles train. The earliest role sets it."""
        own = (role for role in reversed(self._roles) if role.name in roles)
        return {self._adapters[role.name]: role.lr or self._config.train.lr for role in own}


def _turns(
    games: Sequence[Sequence[TrainingItem]], in_turn: Sequence[str]
) -> list[Sequence[Sequence[TrainingItem]]]:
    """The games with only the items of each of these roles, and then with those of the rest."""
    turns = [[[e for e in game if e.role == role] for game in games] for role in in_turn]
    turns.append([[e for e in game if e.role not in in_turn] for game in games])
    return [turn for turn in turns if any(turn)] or [games]
