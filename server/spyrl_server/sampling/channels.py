"""The control tokens with which a family of models sets its reasoning apart from its reply."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from spyrl_server.sampling.replies import THINK_CLOSE, THINK_OPEN


@dataclass(frozen=True)
class Channels:
    """One family's markup. Everywhere else, reasoning stands between think tags."""

    tokens: tuple[str, ...]
    """A vocabulary that has all of these is of this family."""
    translations: tuple[tuple[str, str], ...]
    """Patterns of the family's markup, each with what it means, in the order they are applied."""
    closing: str
    """What ends the reasoning."""
    direct: str = ""
    """What a reply that does no reasoning must begin with."""

    def with_think_tags(self, text: str) -> str:
        for pattern, meaning in self.translations:
            text = re.sub(pattern, meaning, text)
        return text

    def in_own_markup(self, cue: str) -> str:
        return cue.replace(THINK_CLOSE, self.closing)


_FINAL = "<|channel|>final<|message|>"
_GPT_OSS = Channels(
    ("<|channel|>", "<|message|>", "<|start|>", "<|end|>"),
    (
        (r"<\|start\|>(?:assistant)?|<\|end\|>", ""),
        (rf"\A{re.escape(_FINAL)}", ""),
        (re.escape(_FINAL), THINK_CLOSE),
        (r"<\|channel\|>\w*", THINK_OPEN),  # any other channel is private, even one cut short
        (r"<\|message\|>", ""),
    ),
    closing=f"<|end|><|start|>assistant{_FINAL}",
    direct=_FINAL,
)
_GEMMA = Channels(
    ("<|channel>", "<channel|>"),
    ((r"<\|channel>(?:thought\n?)?", THINK_OPEN), (r"<channel\|>", THINK_CLOSE)),
    closing="<channel|>",
)
_MISTRAL = Channels(
    ("[THINK]", "[/THINK]"),
    ((r"\[THINK\]", THINK_OPEN), (r"\[/THINK\]", THINK_CLOSE)),
    closing="[/THINK]",
)
_THINK_TAGS = Channels((THINK_OPEN, THINK_CLOSE), (), closing=THINK_CLOSE)


def channels_of(added_tokens: Collection[str]) -> Channels:
    families = (_GPT_OSS, _GEMMA, _MISTRAL)
    return next((each for each in families if set(each.tokens) <= set(added_tokens)), _THINK_TAGS)
