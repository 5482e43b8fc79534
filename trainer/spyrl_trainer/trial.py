"""The largest games that a run's settings allow, in random tokens, to try an update on."""

from random import Random

from spyrl_server.config import Config
from spyrl_server.game.types import Stage
from spyrl_server.prefixes import Tokens
from spyrl_server.rollout import Action, Reply, Verdict
from spyrl_trainer.advantages import Example

_TEMPLATE_TOKENS = 256


def largest_game(
    config: Config, stage: Stage, seed: int, vocabulary: int, context: int
) -> list[Example]:
    rules, random = config.game, Random(seed)

    def tokens(count: int) -> Tokens:
        return tuple(random.choices(range(vocabulary), k=count))

    def reply(prompt: Tokens, count: int) -> Reply:
        return Reply(prompt[: context - count] + tokens(count), (0.0,) * count, 0)

    # The spy's copy can differ from its first token on.
    whole, masked = (tokens(rules.max_document_tokens + _TEMPLATE_TOKENS) for _ in range(2))
    masked = masked[: len(masked) - int(rules.mask * rules.max_document_tokens)]
    actions: list[Action]
    if stage is Stage.PERFORMING:
        length = rules.max_output_tokens + rules.think * rules.max_think_tokens
        earlier = rules.max_output_tokens * (rules.turns == "sequential")
        views = enumerate([whole] * (rules.players - 1) + [masked])
        actions = [reply(view + tokens(seat * earlier), length) for seat, view in views]
    elif rules.ballot == "scored":
        seats = range(rules.players + config.train.decoys)
        panel = tuple((whole + tokens(rules.max_output_tokens))[:context] for _ in seats)
        actions = [Verdict(panel, len(whole), (0, 1), 1, (0.0,), 0)]
    else:
        outputs = tokens(rules.players * rules.max_output_tokens)
        first = masked if rules.voter_sees == "own_view" else whole
        prompts = [view + outputs for view in [first] + [whole] * (rules.voters - 1)]
        actions = [reply(prompt, rules.max_vote_tokens) for prompt in prompts]
    return [Example(stage, (action,), 0.0) for action in actions]
