"""The output head, applied only where an answer is wanted, a chunk of logits at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedConfig

from spyrl_server.episode.prefixes import Tokens

LOGITS_IN_A_CHUNK = {"cpu": 2**23, "cuda": 2**27}


@dataclass(frozen=True)
class Query:
    """A question to the model about what follows `context`.

    A free query asks for the log-probability of each of `tokens`, which follow the context's last
    `len(tokens)` positions in turn. A restricted one asks for their logits after its last position.
    """

    context: Tokens
    tokens: Tokens
    restricted: bool = False

    @property
    def positions(self) -> int:
        return 1 if self.restricted else len(self.tokens)


class Head(nn.Module):
    """A module, called once a pass, so that ZeRO-3 gathers the weight once for all chunks."""

    def __init__(self, weight: nn.Parameter, config: PreTrainedConfig) -> None:
        super().__init__()
        self.weight = weight
        self.product: Callable[[Tensor], Tensor] = lambda hidden: linear(hidden, self.weight)
        """The product with the whole weight. A sampler may put a faster one in its place."""
        self._cap: float | None = getattr(config, "final_logit_softcapping", None)
        self._divisor = getattr(config, "logits_scaling", 1) / (
            getattr(config, "logit_scale", 0) or 1
        )

    def logits(self, hidden: Tensor, weight: Tensor | None = None) -> Tensor:
        """Granite and Cohere scale their logits, and Gemma caps them."""
        logits = self.product(hidden) if weight is None else linear(hidden, weight)
        if self._divisor != 1:
            logits = logits / self._divisor
        return (logits / self._cap).tanh() * self._cap if self._cap else logits

    def forward(self, hidden: Tensor, queries: Sequence[Query], temperature: float) -> Tensor:
        """`hidden` has a row for each position of each query."""
        states = dict(zip(queries, hidden.split([q.positions for q in queries]), strict=True))
        kinds: dict[Tokens | None, list[Query]] = defaultdict(list)
        for query in queries:
            kinds[query.tokens if query.restricted else None].append(query)
        answers: dict[Query, Tensor] = {}
        for allowed, group in kinds.items():
            rows = torch.cat([states[query] for query in group])
            if allowed:  # in fp32, since a score is a small difference of large logits
                parts = self.logits(rows.float(), self.weight[list(allowed)].float()).unbind()
            else:
                targets = torch.tensor(
                    [t for query in group for t in query.tokens], device=rows.device
                )
                parts = self._logprobs(rows, targets, temperature).split(
                    [q.positions for q in group]
                )
            answers.update(zip(group, parts, strict=True))
        return torch.cat([answers[query] for query in queries])

    def _logprobs(self, hidden: Tensor, targets: Tensor, temperature: float) -> Tensor:
        def chunk(rows: Tensor, wanted: Tensor) -> Tensor:
            return logprobs_of(self.logits(rows), wanted, temperature)

        size = max(1, LOGITS_IN_A_CHUNK[hidden.device.type] // self.weight.size(0))
        chunks = zip(hidden.split(size), targets.split(size), strict=True)
        return torch.cat([checkpoint(chunk, *parts, use_reentrant=False) for parts in chunks])


def logprobs_of(logits: Tensor, targets: Tensor, temperature: float) -> Tensor:
    return -cross_entropy(logits.float() / temperature, targets, reduction="none")
