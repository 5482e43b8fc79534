"""Every figure of a run, explained in a line for a reader who has not seen the product."""

from spyrl_server.episode.outline import Curve
from spyrl_server.evaluation.evaluation import FINISHED, RAN_OUT
from spyrl_server.evaluation.scorers import (
    ACCURACY,
    ANOTHER,
    CODE,
    FALSE_OBJECTS,
    JUDGE,
    OBJECTS,
    OPEN_QUALITY,
    OPENING,
    QUALITY,
    ROUGE,
    SPECIFIC,
    TRUE_OBJECTS,
)

_MEANINGS = {
    QUALITY: "Whether an output is faithful, specific, fluent, finished and not copied, at once. "
    "It compares outputs, and is no grade out of 1: people's summaries get about 0.2.",
    OPEN_QUALITY: "Whether an output is on its subject, fluent, finished and not copied, at once.",
    JUDGE: "How often another model prefers the output to the starting model's. 0.5 is a draw.",
    ROUGE: "How much wording an output shares with a reference that a person wrote.",
    SPECIFIC: "ROUGE-L, less what the same output scores against other documents' references.",
    ACCURACY: "The share of answers that are right.",
    CODE: "The share of programs whose output is predicted rightly.",
    OBJECTS: "The true objects that an output names, less the false ones, over all in the scene.",
    TRUE_OBJECTS: "How many of the scene's objects an output names by their colour and shape.",
    FALSE_OBJECTS: "How many objects an output names that are not in the scene. Lower is better.",
    "faithful": "How much of the output the document supports.",
    "specific": "How much of the document's content the output has.",
    "fluent": "How naturally the output reads.",
    "own words": "How little of the output is lifted from the document.",
    "coverage": "The share of the document's content words that the output has.",
    "precision": "The share of the output's content words that the document has.",
    "overlap": "Coverage and precision in one figure.",
    "copying": "The share of the output's four-word phrases that stand in the document. "
    "Lower is better.",
    "words": "The length of an output. Neither more nor less is better in itself.",
    FINISHED: "The share of outputs that come to a proper end.",
    RAN_OUT: "The share of outputs that were cut off at the length limit. Lower is better.",
    OPENING: "The first words of the document, copied.",
    ANOTHER: "The model's output for a different document.",
}

COMMON_CURVES = (
    Curve(
        "kl",
        "Distance from the start",
        "How far the model has moved from the starting one (KL). A steep rise is a bad sign.",
    ),
    Curve(
        "output_tokens",
        "Tokens an output",
        "The mean length of an output in the games. A token is a word or a part of one.",
    ),
)


def meaning_of(name: str) -> str:
    """The line for a score, a measure or a baseline. Any other name is a user's own score."""
    return _MEANINGS.get(name, "A score that was written for this run. Higher is better.")
