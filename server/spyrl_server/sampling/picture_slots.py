"""How a picture stands in a prompt: as slots, whose ids say which picture it is.

Prompts are folded, cached and told apart by their token ids. A model gives every picture the same
placeholder id, so in ours each slot has a negative id that is made of the picture's key.
"""

from dataclasses import dataclass
from typing import Any

lazy from transformers import AutoProcessor

from spyrl_server.config.schema import ModelConfig
from spyrl_server.config.starting_model import cannot_fetch
from spyrl_server.corpus.pictures import blank
from spyrl_server.episode.prefixes import Tokens, common_length
from spyrl_server.errors import UserError, first_line

_MOST_SLOTS = 2048


def picture_of(token: int) -> tuple[str, int]:
    """The key of the picture that a slot is a part of, and the slot's place in its span."""
    key, place = divmod(-token - 1, _MOST_SLOTS)
    return f"{key:013x}", place


def picture_in(tokens: Tokens) -> str | None:
    return picture_of(lowest)[0] if (lowest := min(tokens)) < 0 else None


@dataclass(frozen=True)
class PictureSlots:
    """What a processor makes of one picture. All have one size, so it is the same for each."""

    mark: Tokens
    """How the chat template marks the picture's place."""
    span: Tokens
    """What the processor puts there: placeholders, and some tokens around and between them."""
    placeholder: int

    @classmethod
    def of(cls, processor: Any, before: str, placeholder: int, size: int) -> PictureSlots:
        """`before` is a prompt as far as its picture."""
        short = tuple(processor.tokenizer.encode(before, add_special_tokens=False))
        made = processor(text=[before], images=[[blank(size)]], add_special_tokens=False)
        long = tuple(map(int, made["input_ids"][0]))
        if placeholder not in long or len(long) > _MOST_SLOTS:
            raise UserError(
                f"a picture must take from 1 to {_MOST_SLOTS:,} tokens: change game.picture_size"
            )
        start = min(common_length(short, long), long.index(placeholder), len(short) - 1)
        return cls(short[start:], long[start:], placeholder)

    def expanded(self, tokens: Tokens, key: str) -> Tokens:
        """The prompt, with the slots of this picture in place of the template's mark."""
        first = -int(key, 16) * _MOST_SLOTS - 1
        slots = (first - n if t == self.placeholder else t for n, t in enumerate(self.span))
        at = next(n for n in range(len(tokens)) if tokens[n : n + len(self.mark)] == self.mark)
        return (*tokens[:at], *slots, *tokens[at + len(self.mark) :])

    def marked(self, tokens: Tokens) -> Tokens:
        """The prompt as it was before `expanded`."""
        first = next(n for n, token in enumerate(tokens) if token < 0)
        at = first - picture_of(tokens[first])[1]
        return tokens[:at] + self.mark + tokens[at + len(self.span) :]

    def as_the_model_reads(self, tokens: Tokens) -> Tokens:
        return tuple(self.placeholder if token < 0 else token for token in tokens)


def processor_of(model: ModelConfig) -> Any:
    """It takes each picture whole, and not as many tiles."""
    try:
        processor = AutoProcessor.from_pretrained(model.location, revision=model.revision)
    except ImportError as error:
        raise UserError(
            f"the processor of {model.name} cannot load: {first_line(error)}"
        ) from error
    except (OSError, ValueError) as error:
        raise cannot_fetch(model.name, error) from error
    if not hasattr(processor, "image_processor"):
        raise UserError(
            f"{model.name} cannot see pictures: use a model such as "
            "HuggingFaceTB/SmolVLM-256M-Instruct"
        )
    if getattr(processor.image_processor, "do_image_splitting", False):
        processor.image_processor.do_image_splitting = False
    return processor
