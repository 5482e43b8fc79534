"""Made-up games of random tokens, and the naive way to compute their loss."""

from itertools import pairwise
from random import Random

import torch
from torch.nn.functional import scaled_dot_product_attention

from spyrl_server.episode.actions import Reply, Selection
from spyrl_server.episode.roles import PERFORMER, Role
from spyrl_server.episode.training_items import Experience
from spyrl_server.methods.spy.types import SpyRole
from spyrl_server.sampling.sampler import Needs
from spyrl_trainer.model import flash
from spyrl_trainer.model.policy_model import PolicyModel
from spyrl_trainer.update.learner import Learner

BALLOT, NO_YES = (11, 12, 13, 14), (21, 22)


def made_up_game(seed, length=150):
    """Every kind of action, on a tree with branches at several depths."""
    random = Random(seed)

    def tokens(count):
        return tuple(random.randrange(3, 1000) for _ in range(count))

    def reply(prompt):
        count = random.randint(1, 30)
        logprobs = tuple(random.gauss(-7.5, 0.5) for _ in range(count))
        return Reply(prompt + tokens(count), logprobs, 0)

    document = (5, 6, 7, *tokens(length))
    masked, task = document[: length // 2] + tokens(40), tokens(9)
    thought, reason = reply(document + task), reply(document + tokens(25))
    forced = Reply((*reason.sequence[:-1], *tokens(3), 13), (-1.2,), 0, BALLOT)
    panel = tuple(document + tokens(12) for _ in range(3))
    samples = [
        (SpyRole.PERFORMER, thought, reply(thought.sequence + tokens(2))),
        (SpyRole.PERFORMER, reply(document + task)),
        (SpyRole.PERFORMER, reply(masked + task)),
        (SpyRole.DETECTOR, reason, forced),
        *(
            (SpyRole.DETECTOR, Selection(panel, len(document), NO_YES, seat, (-1.0,), 0))
            for seat in (1, 3)
        ),
    ]
    return [Experience(role, tuple(actions), random.gauss(0, 1)) for role, *actions in samples]


def only(role, games):
    return [[example for example in game if example.role == role] for game in games]


def roles_of(config):
    """The spy game's, with the learning rates that the config gives them."""
    return [PERFORMER, Role("detector", lr=config.train.detector_lr)]


def needs_of_game(config, end_tokens, context=2048):
    return Needs(roles_of(config), frozenset(end_tokens), context)


def learner_of(config, kind=Learner):
    return kind(config, roles_of(config))


def policy_of(model, **options):
    return PolicyModel(model, [PERFORMER, Role("detector")], **options)


def naive_logprobs(model, action, temperature):
    """One whole forward pass of a plain transformers model for each sequence."""

    def logits(sequence):
        return model(torch.tensor([sequence], device=model.device)).logits[0].float()

    if isinstance(action, Selection):
        no, yes = action.no_yes
        scores = torch.stack(
            [row[no] - row[yes] for row in (logits(p)[-1] for p in action.sequences)]
        )
        return (scores / temperature).log_softmax(0)[[action.choice - 1]]
    rows = logits(action.sequence)[len(action.prompt) - 1 : -1] / temperature
    if action.allowed:
        forbidden = torch.full_like(rows, -torch.inf)
        forbidden[:, list(action.allowed)] = 0
        rows = rows + forbidden
    return rows.log_softmax(1)[range(len(rows)), list(action.tokens)]


def naive_loss(model, reference, games, config):
    terms = []
    for example in (example for game in games for example in game):
        for action in example.actions:
            new = naive_logprobs(model, action, config.game.temperature)
            with torch.no_grad():
                start = naive_logprobs(reference, action, config.game.temperature)
            ratio = torch.exp(new - new.new_tensor(action.logprobs))
            clipped = ratio.clamp(1 - config.train.clip, 1 + config.train.clip)
            gain = torch.min(ratio * example.advantage, clipped * example.advantage)
            terms.append(-gain + config.train.kl * (torch.exp(start - new) - (start - new) - 1))
    return torch.cat(terms).mean()


def relative_error(got, expected):
    got, expected = (
        torch.cat([t.detach().cpu().flatten() for t in each]) for each in (got, expected)
    )
    assert expected.norm() > 0
    return float((got - expected).norm() / expected.norm())


def lay_out_for_flash(policy_model, monkeypatch):
    """The flash kernel takes neither a CPU nor fp32, so a loop over its sequences stands in."""

    def kernel(query, key, value, query_starts, key_starts, *_, scale, window_size_left=None, **__):
        parts = []
        for rows, seen in zip(pairwise(query_starts), pairwise(key_starts), strict=True):
            q, k, v = query[slice(*rows)], key[slice(*seen)], value[slice(*seen)]
            mask = q.new_ones(len(q), len(k), dtype=torch.bool).tril(len(k) - len(q))
            if window_size_left is not None:
                mask = mask.triu(len(k) - len(q) - window_size_left)
            heads = (each.transpose(0, 1) for each in (q, k, v))
            parts.append(scaled_dot_product_attention(*heads, mask, scale=scale, enable_gqa=True))
        return [torch.cat(parts, 1).transpose(0, 1)]

    monkeypatch.setattr(flash, "kernel", kernel)
    policy_model.flash = True
