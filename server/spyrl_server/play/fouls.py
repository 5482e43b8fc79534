"""Fouls: ways of writing that no game may pay for. The task says which of them count."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean

from spyrl_server.config.task import FoulRules
from spyrl_server.episode.advantages import with_fouls_last
from spyrl_server.episode.turns import FOUL, Turn
from spyrl_server.measures.finishing import finished
from spyrl_server.measures.overlap import copying, words
from spyrl_server.play.method import Method

_WORST = 4.0
"""Silence must not be the easy way out of all the other fouls together."""

_SHORTEST_LIST = 8
"""A sentence of fewer words than this may well have no short word."""


def call_fouls(rules: FoulRules, method: Method, document: str, turns: Sequence[Turn]) -> None:
    """Mark the turns that break a rule, and take from their rewards until they rank last."""
    for turn in turns:
        turn.fouls = _fouls_of(rules, method, document, turn)
    if any(turn.fouls for turn in turns):
        rewards = [turn.reward for turn in turns]
        ranked = with_fouls_last(rewards, [sum(turn.fouls.values()) for turn in turns])
        for turn, before, after in zip(turns, rewards, ranked, strict=True):
            if turn.fouls:
                turn.pay(after - before, FOUL)


def _fouls_of(rules: FoulRules, method: Method, document: str, turn: Turn) -> dict[str, float]:
    if not turn.text.strip():
        return {"empty": _WORST} if rules.empty else {}
    found = {}
    if rules.ran_out and turn.ran_out:
        found["ran out"] = 1.0
    elif rules.unfinished and not finished(turn.text):
        found["unfinished"] = 1.0
    if rules.copying is not None and (excess := copying(document, turn.text) - rules.copying) > 0:
        found["copying"] = 1 + excess
    if rules.word_list and _is_word_list(document, turn.text):
        found["word list"] = 1.0
    if rules.game_talk and method.speaks_of_the_game(document, turn.text):
        found["game talk"] = 1.0
    return found


def _is_word_list(document: str, output: str) -> bool:
    """Whether it has under a third of its document's share of words of up to three letters."""
    own = words(output)
    return len(own) >= _SHORTEST_LIST and _short_share(own) < _usual_short_share(document) / 3


@lru_cache(maxsize=16)  # a game's outputs have one document
def _usual_short_share(document: str) -> float:
    return _short_share(words(document))


def _short_share(found: Sequence[str]) -> float:
    return fmean([len(word) <= 3 for word in found] or [0])
