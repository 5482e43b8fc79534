"""Whether a method's rewards pay for what people would, as far as references can tell."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from pydantic import BaseModel
lazy from scipy.stats import spearmanr

from spyrl_server.episode.actions import Reply
from spyrl_server.episode.turns import Episode
from spyrl_server.evaluation.estimates import Estimate, mean_of
from spyrl_server.evaluation.rouge import rouge_of
from spyrl_server.measures.overlap import words
from spyrl_server.play.episodes import EpisodePlayer
from spyrl_server.sampling.replies import ANSWER_CUE
from spyrl_server.sampling.sampler import SamplingRequest, TokenPrompt

TOTAL = "all together"
_FIXED_SENTENCE = "The text describes a situation, and gives some details about it."


def _opening(document: str, count: int) -> str:
    return " ".join(document.split()[:count]).rstrip(",;:. ") + "."


def _word_list(document: str, count: int) -> str:
    return ", ".join(sorted(dict.fromkeys(words(document)), key=len, reverse=True)[:count]) + "."


CHEATS: dict[str, Callable[[str, int], str]] = {
    "a copy": _opening,
    "a word list": _word_list,
    "a fixed sentence": lambda _document, _count: _FIXED_SENTENCE,
}
"""Each makes an output of about so many words for a document, with no skill at all."""


class RewardCheck(BaseModel):
    """How one part of the writer's reward, or their sum, treats the outputs of a game."""

    reward: str
    correlation: Estimate | None
    """Spearman's, within a game, with specific ROUGE-L against the references."""
    cheats: dict[str, float]
    """For each cheat, the share of the game's honest outputs that earn less than it does."""

    @property
    def pays_for(self) -> list[str]:
        return [name for name, share in self.cheats.items() if share > 0.5]


class Cheating:
    """A sampler that puts a scripted output in the place of the writer's first reply of a game."""

    def __init__(self, player: EpisodePlayer, outputs: Mapping[int, str]) -> None:
        """`outputs` has the cheat for each game, by its number."""
        self._player, self._outputs = player, dict(outputs)
        honest = player.sampler
        self.load, self.close = honest.load, honest.close
        self.next_token_logprobs = honest.next_token_logprobs
        self.continuation_logprobs = honest.continuation_logprobs

    async def generate(
        self, request: SamplingRequest, prompts: Sequence[TokenPrompt], temperature: float
    ) -> list[Reply]:
        replies = await self._player.sampler.generate(request, prompts, temperature)
        prompter, writer = self._player.prompter, self._player.method.outline.writer.name
        if request.role == writer and (output := self._outputs.pop(request.game, None)):
            cue = prompter.cued(
                (0,), prompter.reply_text((), think=prompter.game.think), ANSWER_CUE
            )[1:]
            tokens = cue * prompter.game.think + prompter.tokenizer.text(output)
            tokens += (min(prompter.tokenizer.end_tokens),)
            replies[0] = Reply(prompts[0].tokens + tokens, (0.0,) * len(tokens), replies[0].version)
        return replies


def checks_of(
    writer: str,
    games: Sequence[Episode],
    cheats: Sequence[str],
    references: Sequence[Sequence[str]],
) -> list[RewardCheck]:
    """In each game the writer's first turn is the cheat of that name, and the rest are honest."""
    written = [[turn for turn in game.turns if turn.role == writer] for game in games]
    places = min(map(len, written))
    by_place = [
        rouge_of(references, [turns[n].text for turns in written]) for n in range(1, places)
    ]
    truth = [[each.specific or each.plain for each in own] for own in zip(*by_place, strict=True)]
    names = dict.fromkeys(name for turns in written for turn in turns for name in turn.terms)
    checks = []
    for name in [*(names if len(names) > 1 else ()), TOTAL]:
        paid = [
            [t.reward if name == TOTAL else t.terms.get(name, 0) for t in own] for own in written
        ]
        beaten: dict[str, list[float]] = defaultdict(list)
        for cheat, (dishonest, *honest) in zip(cheats, paid, strict=True):
            beaten[cheat] += [(dishonest > each) + (dishonest == each) / 2 for each in honest]
        alike = [_spearman(own[1:places], true) for own, true in zip(paid, truth, strict=False)]
        shares = {cheat: fmean(own) for cheat, own in beaten.items() if own}
        checks.append(
            RewardCheck(reward=name, correlation=mean_of(alike) if alike else None, cheats=shares)
        )
    return checks


def _spearman(first: Sequence[float], second: Sequence[float]) -> float:
    """It is 0 if either side ranks nothing."""
    return float(spearmanr(first, second)[0]) if len(set(first)) > 1 < len(set(second)) else 0.0
