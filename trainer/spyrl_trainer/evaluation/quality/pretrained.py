"""A small pretrained model that loads at first use, and remembers what it has read."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers import AutoTokenizer

from spyrl_server.errors import UserError, first_line
from spyrl_trainer.model.policy_model import pick_device, pick_dtype

type Text = str | tuple[str, str]
type Reading = Callable[[Any, Tensor, Tensor], Tensor]
"""A function from a model, rows of tokens and their attention mask, to each row's result."""

_REMEMBERED = 20_000
"""How many results are kept. The largest is an embedding, of 1.5 kB."""
_TOKENS_A_PASS = {"cpu": 128, "cuda": 4096}
_WIDTH_STEP = 8


class Pretrained:
    """A small model that reads texts in batches, and remembers the results."""

    def __init__(self, name: str, kind: Any, reading: Reading) -> None:
        """`kind` is the class of transformers that loads the model."""
        self.name, self._kind, self._reading = name, kind, reading
        self._known: OrderedDict[Text, Tensor] = OrderedDict()

    def read(self, texts: Sequence[Text]) -> list[Tensor]:
        new = [text for text in dict.fromkeys(texts) if text not in self._known]
        self._known.update(self._computed(new))
        results = [self._known[text] for text in texts]
        for text in texts:
            self._known.move_to_end(text)
        while len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
        return results

    @torch.inference_mode()
    def _computed(self, texts: Sequence[Text]) -> dict[Text, Tensor]:
        """Rounding depends on the shape of a pass, so each text's own length fixes that shape."""
        by_width = defaultdict(list)
        for text in texts:
            row = self.tokenizer(*([text] if isinstance(text, str) else text)).input_ids
            by_width[len(row) + -len(row) % _WIDTH_STEP].append((text, row))
        results: dict[Text, Tensor] = {}
        for width, group in by_width.items():
            model = self._model
            height = max(1, _TOKENS_A_PASS[model.device.type] // width)
            for start in range(0, len(group), height):
                batch = dict(group[start : start + height])
                tokens = torch.full((height, width), -1)
                tokens[:, 0] = 0  # a spare row must attend to something
                for place, row in enumerate(batch.values()):
                    tokens[place, : len(row)] = torch.tensor(row)
                tokens = tokens.to(model.device)
                found = self._reading(model, tokens.clamp(min=0), (tokens >= 0).long()).cpu()
                results |= {text: found[place].clone() for place, text in enumerate(batch)}
        return results

    @cached_property
    def tokenizer(self) -> Any:
        return self._fetched(AutoTokenizer, split_special_tokens=True)

    @cached_property
    def _model(self) -> Any:
        device = pick_device()
        return self._fetched(self._kind, dtype=pick_dtype("auto", device)).to(device).eval()

    def _fetched(self, kind: Any, **options: object) -> Any:
        try:
            return kind.from_pretrained(self.name, **options)
        except (OSError, ValueError) as error:
            raise UserError(
                f"cannot load {self.name}, which the held-out score needs: check the network, or "
                f"set eval.score=overlap, which needs no download ({first_line(error)})"
            ) from error
