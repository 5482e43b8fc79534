"""One request to vLLM and its choices, by the route that its prompts need."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from spyrl_server.corpus.pictures import Pictures
from spyrl_server.episode.prefixes import Tokens
from spyrl_server.errors import UserError
from spyrl_server.sampling.picture_slots import PictureSlots, picture_in
from spyrl_server.sampling.vllm.connection import Connection

# Spelled out, because a model's generation_config.json can supply defaults for all of these.
_PLAIN_SOFTMAX = {
    "top_k": 0,
    "top_p": 1.0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
}


@dataclass(frozen=True)
class Wanted:
    """Some prompts, and vLLM's sampling parameters for all of them."""

    prompts: Sequence[Tokens]
    sampling: Mapping[str, Any]


@dataclass(frozen=True)
class Choice:
    """One continuation of one prompt."""

    tokens: Tokens
    logprobs: tuple[float, ...]
    first: dict[int, float]
    """The log-probabilities of the likeliest first tokens, if they were asked for."""
    of_prompt: list[Any] | None
    """What `prompt_logprobs` gives."""


@dataclass(frozen=True)
class Route:
    """Where a request goes: the server, and the model and replica that are to answer."""

    vllm: Connection
    fields: Mapping[str, object]
    headers: Mapping[str, str]


async def complete_texts(route: Route, wanted: Wanted) -> list[Choice]:
    body = {**_PLAIN_SOFTMAX, **wanted.sampling, **route.fields, "prompt": wanted.prompts}
    body |= {"return_token_ids": True, "return_tokens_as_token_ids": True}
    answer = await route.vllm.complete("/v1/completions", body, route.headers)
    choices = []
    for each in answer["choices"]:
        logprobs = each["logprobs"]
        top = logprobs["top_logprobs"][0] or {}
        first = {int(name.removeprefix("token_id:")): value for name, value in top.items()}
        tokens, sampled = tuple(each["token_ids"]), tuple(logprobs["token_logprobs"])
        choices.append(Choice(tokens, sampled, first, each.get("prompt_logprobs")))
    return choices


@dataclass(frozen=True)
class PictureCompleter:
    """Only vLLM's route for token ids takes a picture beside them, for one prompt at a time."""

    pictures: Pictures
    slots: PictureSlots

    async def __call__(self, route: Route, wanted: Wanted) -> list[Choice]:
        groups = await asyncio.gather(*(self._one(route, p, wanted) for p in wanted.prompts))
        return [choice for group in groups for choice in group]

    async def _one(self, route: Route, prompt: Tokens, wanted: Wanted) -> list[Choice]:
        if (key := picture_in(prompt)) is None:
            return await complete_texts(route, Wanted([prompt], wanted.sampling))
        picture = {"type": "image_url", "url": await asyncio.to_thread(self.pictures.data_url, key)}
        body = {
            **route.fields,
            "token_ids": self.slots.marked(prompt),
            "content_parts": [picture],
            "sampling_params": {**_PLAIN_SOFTMAX, **wanted.sampling},
            "return_token_ids": True,
        }
        answer = await route.vllm.complete("/inference/v1/generate", body, route.headers)
        if tuple(answer["prompt_token_ids"]) != self.slots.as_the_model_reads(prompt):
            raise UserError(
                "vLLM lays a picture out in other tokens than the model's processor does: start it "
                "with the options that `spyrl vllm-config` prints"
            )
        choices = []
        for each in answer["choices"]:
            places = each["logprobs"]["content"]
            first = {top["token_id"]: top["logprob"] for top in places[0]["top_logprobs"]}
            sampled = tuple(place["logprob"] for place in places)
            choices.append(
                Choice(tuple(each["token_ids"]), sampled, first, answer["prompt_logprobs"])
            )
        return choices
