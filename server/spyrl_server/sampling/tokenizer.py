"""The model's tokenizer and chat template, used so that a user's text is never a control token."""

import json
import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from tokenizers import Tokenizer
lazy from transformers import AutoTokenizer, GenerationConfig

from spyrl_server.config.schema import ModelConfig
from spyrl_server.config.starting_model import base_of, cannot_fetch, layout_of, longest_context
from spyrl_server.episode.prefixes import Tokens, common_length
from spyrl_server.errors import UserError
from spyrl_server.sampling.channels import channels_of
from spyrl_server.sampling.chat_template import PLAIN_TEMPLATE, Frame, frame_of
from spyrl_server.sampling.picture_slots import PictureSlots, processor_of
from spyrl_server.sampling.replies import with_thinking_closed

_LONGEST_TOKEN = 32
"""The most characters that tokens can average. It spares tokenizing all of a huge document."""
_USUAL_TOKEN = 6
"""Tokens seldom average more characters than this, so a long text is first tried only so far."""
_UNSETTLED = 32
"""So many of a part's last tokens might differ from those that the whole text has there."""


def load_tokenizer(model: ModelConfig) -> Any:
    """The tokenizer of transformers, with a chat template even if the model has none."""
    try:
        tokenizer: Any = AutoTokenizer.from_pretrained(model.location, revision=model.revision)
    except (OSError, ValueError) as error:
        raise cannot_fetch(model.name, error) from error
    tokenizer.chat_template = tokenizer.chat_template or PLAIN_TEMPLATE
    return tokenizer


class ChatTokenizer:
    """A model's tokenizer, with its chat template and the tokens that end a reply."""

    def __init__(self, model: ModelConfig | str) -> None:
        model = ModelConfig(name=model) if isinstance(model, str) else model
        self._model = model = base_of(model) or model
        self._layout, self._chat = layout_of(model), load_tokenizer(model)
        text_layout = self._layout.get_text_config()
        ends = [self._chat.eos_token_id, getattr(text_layout, "eos_token_id", None)]
        with suppress(OSError):  # of this optional file only the end tokens count
            revision = model.revision or "main"
            ends.append(
                GenerationConfig.from_pretrained(model.location, revision=revision).eos_token_id
            )
        self.end_tokens = frozenset(
            token for end in ends if end is not None for token in _listed(end)
        )
        self.context: int = longest_context(text_layout) or self._chat.model_max_length

        description = json.loads(self._chat.backend_tokenizer.to_str())
        description |= {"truncation": None, "padding": None}
        added = description["added_tokens"]
        self._with_controls = Tokenizer.from_str(json.dumps(description))
        self._plain = Tokenizer.from_str(json.dumps(description | {"added_tokens": []}))
        self._own_markup = lru_cache(maxsize=256)(self.markup)
        """For our frames and cues, which every prompt has."""
        self._common = math.log(self._plain.get_vocab_size()) / 2
        self._controls = {token["id"] for token in added if token["content"].strip()}
        self.channels = channels_of([token["content"] for token in added])
        self._silent = self.end_tokens | {
            t["id"] for t in added if t["special"] and t["content"] not in self.channels.tokens
        }

    def text(self, text: str) -> Tokens:
        """Encode anybody's text, in ordinary tokens only."""
        # The batch call releases the interpreter's lock, and skips the offsets.
        return tuple(self._plain.encode_batch_fast([text], add_special_tokens=False)[0].ids)

    def markup(self, text: str) -> Tokens:
        """Encode our own text, in which control tokens count."""
        return tuple(self._with_controls.encode_batch_fast([text], add_special_tokens=False)[0].ids)

    def framed(self, before: str, text: str, after: str) -> Tokens:
        """Anybody's text within our markup, in the tokens that a server would make of the whole.

        A text that spells a control token is encoded by itself, so that it stays text.
        """
        whole = self.markup(before + text + after)
        opening, closing = self._own_markup(before), self._own_markup(after)
        if self._count_controls(whole) == self._count_controls(opening + closing):
            return whole
        return opening + self.text(text) + closing

    def following(self, markup: str) -> Tokens:
        """Our own text as it goes on from a word, with no space that SentencePiece puts first."""
        word, whole = self._own_markup("a"), self._own_markup(f"a{markup}")
        return (
            whole[len(word) :] if common_length(word, whole) == len(word) else self.markup(markup)
        )

    def decode(self, tokens: Tokens) -> str:
        """Any family's reasoning comes between think tags.

        Ids beyond the tokenizer's vocabulary, which a padded model can draw, read as nothing.
        """
        spoken = tuple(token for token in tokens if token not in self._silent)
        return self.channels.with_think_tags(self.spelled(spoken))

    def spelled(self, tokens: Tokens) -> str:
        """Decode the tokens, and spell out the control tokens too. A picture's are left out."""
        known = [token for token in tokens if token >= 0]
        return str(self._with_controls.decode(known, skip_special_tokens=False))

    def cut(self, text: str, limit: int) -> str:
        """The beginning of the text that fits in `limit` tokens, and at least one character."""
        if len(text) < limit and text.isascii():  # no token is shorter than a byte
            return text
        text = text[: limit * _LONGEST_TOKEN]
        for part in dict.fromkeys([text[: limit * _USUAL_TOKEN], text]):
            encoding = self._plain.encode_batch([part], add_special_tokens=False)[0]
            if len(encoding) > limit + _UNSETTLED:
                break
        if len(encoding) <= limit:
            return text
        return text[: max(1, encoding.offsets[limit][0])]

    def first_tokens(self, words: list[str]) -> Tokens:
        """One token that stands for each word."""
        tokens = tuple(
            self.text(word)[0] if (whole := self._plain.token_to_id(word)) is None else whole
            for word in words
        )
        if len(set(tokens)) < len(tokens):
            raise UserError(f"this model's tokenizer cannot tell {', '.join(words)} apart")
        return tokens

    def rarity(self, word: str) -> float:
        """How many nats rarer a word is than a common one, judging by its tokens.

        A vocabulary is learned in order of frequency, so Zipf's law gives each token's base rate.
        """
        tokens = self._plain.encode(f" {word}", add_special_tokens=False).ids
        return max(0.0, sum(math.log(token + 1) for token in tokens) - self._common)

    def frame(self, system: str | None, *, think: bool, picture: bool) -> Frame:
        """Without `think`, the frame ends where the public reply begins."""
        templated = self._processor if picture else self._chat
        frame = frame_of(templated, system, think=think, picture=picture)
        closing = with_thinking_closed(self.channels.with_think_tags(frame.after), "")
        ending = self.channels.in_own_markup(closing) or self.channels.direct
        return frame if think else replace(frame, after=frame.after + ending)

    def picture_slots(self, size: int) -> PictureSlots:
        before = self.frame(None, think=False, picture=True).before
        return PictureSlots.of(self._processor, before, self._layout.image_token_id, size)

    @cached_property
    def _processor(self) -> Any:
        return processor_of(self._model)

    def _count_controls(self, tokens: Tokens) -> int:
        return sum(map(self._controls.__contains__, tokens))


def _listed(value: int | list[int]) -> list[int]:
    return value if isinstance(value, list) else [value]
