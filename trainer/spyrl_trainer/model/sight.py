"""A model's view of the pictures in its prompts. Its tower is frozen, so each is encoded once."""

from collections import OrderedDict
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from spyrl_server.config.schema import ModelConfig
from spyrl_server.corpus.pictures import TRIAL, Pictures
from spyrl_server.episode.prefixes import Tokens
from spyrl_server.sampling.chat_template import frame_of
from spyrl_server.sampling.picture_slots import PictureSlots, picture_in, picture_of, processor_of

_KEPT_BYTES = 2**30
_encoded: OrderedDict[tuple[object, ...], Tensor] = OrderedDict()
"""The sampler, the learner and its reference all draw on it, where they share a process."""


class _EmbeddedError(Exception):
    """Carries the decoder's input out of a forward pass, which has no need to go on."""


class Sight:
    """Turns the slots of a prompt into what the model takes for a picture."""

    def __init__(self, model: Any, config: ModelConfig, pictures: Pictures) -> None:
        self._model, self._pictures, self._processor = model, pictures, processor_of(config)
        self._before = frame_of(self._processor, None, think=False, picture=True).before
        placeholder = model.config.image_token_id
        self.slots = PictureSlots.of(self._processor, self._before, placeholder, pictures.size)
        self._tower = config.location, config.revision, pictures.size, model.dtype, model.device

    def own_inputs(self, tokens: Tokens) -> dict[str, Tensor]:
        """The arguments of the model's own forward pass, for one row."""
        ids = torch.tensor([self.slots.as_the_model_reads(tokens)])
        inputs = {"input_ids": ids}
        if key := picture_in(tokens):
            image = self._pictures.square(key)
            made = self._processor(text=[self._before], images=[[image]], return_tensors="pt")
            for name, value in made.items():
                if name.endswith("token_type_ids"):
                    inputs[name] = (ids == self.slots.placeholder).long()
                elif name not in ("input_ids", "attention_mask"):
                    inputs[name] = (
                        value.to(self._model.dtype) if value.is_floating_point() else value
                    )
        return {name: value.to(self._model.device) for name, value in inputs.items()}

    def embedded(self, tokens: Tensor) -> Tensor:
        """The decoder's input for a (1, tokens) row, which may hold slots of many pictures."""
        embedded: Tensor = self._model.get_input_embeddings()(tokens.clamp(min=0))
        if not (slots := list(map(picture_of, tokens[tokens < 0].tolist()))):
            return embedded
        spans = {key: self._span(key) for key in dict(slots)}
        seen = torch.stack([spans[key][place] for key, place in slots]).to(embedded)
        return embedded.masked_scatter(tokens[..., None] < 0, seen)

    def _span(self, key: str) -> Tensor:
        if key == TRIAL:  # the trial is in fp32
            return self._encode(key)
        if (name := (*self._tower, key)) not in _encoded:
            _encoded[name] = span = self._encode(key).cpu()
            while len(_encoded) * span.nbytes > _KEPT_BYTES:
                _encoded.popitem(last=False)
        _encoded.move_to_end(name)
        return _encoded[name]

    @torch.no_grad()
    def _encode(self, key: str) -> Tensor:
        """The decoder's input for each token of a picture's span."""
        found: list[Tensor] = []

        def take(_decoder: object, _args: object, given: dict[str, Tensor]) -> None:
            found.append(given["inputs_embeds"][0])
            raise _EmbeddedError

        hook = self._model.get_decoder().register_forward_pre_hook(take, with_kwargs=True)
        with hook, suppress(_EmbeddedError):
            inputs = self.own_inputs(self.slots.expanded(self.slots.mark, key))
            self._model(**inputs, use_cache=False)
        return found[0]
