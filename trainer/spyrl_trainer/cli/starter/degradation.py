"""Your own way to choose what the spy does not see. Name it in task.yaml to use it."""

import re
from random import Random


def hide_sentences(text: str, mask: float, random: Random) -> tuple[int, int]:
    """Return (start, end): `[...]` takes the place of text[start:end].

    `mask` is game.mask. Draw only from `random`, so that a seed always gives the same game.
    """
    sentences = list(re.finditer(r"\S.*?(?:[.!?](?=\s)|\Z)", text, re.DOTALL))
    count = max(1, round(mask * len(sentences)))
    first = random.randint(0, len(sentences) - count)
    return sentences[first].start(), sentences[first + count - 1].end()
