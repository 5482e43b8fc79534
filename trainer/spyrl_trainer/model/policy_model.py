"""A language model with its adapters, and the two ways to read it: by tree, or row by row."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import loky
import torch
from torch import Tensor, nn

from spyrl_server.config.schema import ModelConfig
from spyrl_server.corpus.pictures import TRIAL, Pictures
from spyrl_server.episode.prefixes import Tokens
from spyrl_server.episode.roles import Role, trained_adapters
from spyrl_trainer.model.adapters import adapter_parameters, text_parameters, with_adapters
from spyrl_trainer.model.attention import ATTENTION, Mixer
from spyrl_trainer.model.exactness import SEQUENCES, InFloat32, Watched, why_not_exact
from spyrl_trainer.model.flash import has_flash
from spyrl_trainer.model.head import Head, Query, logprobs_of
from spyrl_trainer.model.linear_attention import hand_to_mixer, linear_layers
from spyrl_trainer.model.loading import load_model
from spyrl_trainer.model.norms import fuse_norms
from spyrl_trainer.model.prefix_cache import Prefix
from spyrl_trainer.model.sight import Sight
from spyrl_trainer.model.tree import Tree

_CPU_FILL = 2048
"""A longer pass takes more memory, and is slower, since it outgrows the processor's cache."""


class PolicyModel(nn.Module):
    """The model that is trained or sampled from, with an adapter for each trained role."""

    def __init__(
        self,
        config: ModelConfig,
        roles: Sequence[Role],
        *,
        tree: bool = True,
        seed: int = 0,
        on_cpu: bool = False,
        unpacked: bool = False,
        pictures: Pictures | None = None,
    ) -> None:
        super().__init__()
        self.device = torch.device("cpu") if on_cpu else pick_device()
        self.dtype = pick_dtype(config.dtype, self.device)
        # cuDNN takes about a second to plan for each new shape, and no two games share a shape.
        torch.backends.cuda.enable_cudnn_sdp(False)
        # torch counts the host's cores, even in a container that may use only a few of them.
        torch.set_num_threads(min(torch.get_num_threads(), loky.cpu_count()))
        self.fill = _CPU_FILL if self.device.type == "cpu" else sys.maxsize
        """Games share a pass up to this many tokens."""
        self.flash = has_flash(self.device, self.dtype)
        self.model: Any = load_model(config, self.dtype, unpacked=unpacked).to(self.device)
        """The model of transformers, or peft's wrapper around it."""
        self.layout = self.model.config.get_text_config()
        self.linear_layers = linear_layers(self.model.get_decoder())
        self.sight = Sight(self.model, config, pictures) if pictures else None
        self.why_rows = self._try_tree() if tree else "train.prefix_tree is off"
        if self.device.type == "cuda" and not self.why_rows:
            fuse_norms(self.model.get_decoder())
        self.adapters = trained_adapters(config, roles)
        """The names of the trained adapters. Under full weights it holds just None."""
        self._active: str | None = None
        self.model.requires_grad_(False)
        if config.lora_rank:
            with torch.random.fork_rng(devices=[]):  # the caller's own random numbers go on
                torch.default_generator.manual_seed(seed)
                self.model = with_adapters(self.model, config, self.adapters)
        self.trained = {
            name: adapter_parameters(self.model, name) if name else text_parameters(self.model)
            for name in self.adapters
        }
        """What each adapter trains, by name."""
        self.all_trained = {n: each for own in self.trained.values() for n, each in own.items()}
        for parameter in self.all_trained.values():  # peft makes adapters in fp32
            parameter.data = parameter.data.to(self.dtype)
        self._keep_trainable()
        self.use(self.adapters[0])

    def forward(
        self, queries: Sequence[Query], temperature: float, known: Sequence[Prefix] = ()
    ) -> Tensor:
        """The answers end to end, since ZeRO-3 needs every rank to return as many tensors."""
        if self.why_rows:
            return self._row_by_row(queries, temperature)
        tree = self.tree([query.context for query in queries], known)
        hidden = self.hidden(tree.tokens, tree.positions, tree)
        wanted = tree.rows((query.context, query.positions) for query in queries)
        answers: Tensor = self.head(hidden[wanted], queries, temperature)
        return answers

    def tree(self, sequences: Sequence[Tokens], known: Sequence[Prefix]) -> Tree:
        return Tree(sequences, known, self.device, self.dtype, flash=self.flash)

    def hidden(self, tokens: Tensor, positions: Tensor, mixer: Mixer) -> Tensor:
        """The last layer's state for each token of one packed row."""
        body = self.model.get_decoder()
        given = (
            {"inputs_embeds": self.sight.embedded(tokens)} if self.sight else {"input_ids": tokens}
        )
        result = body(**given, position_ids=positions, use_cache=False, mixer=mixer)
        state: Tensor = result.last_hidden_state[0]
        return state

    def own_inputs(self, tokens: Tokens) -> dict[str, Tensor]:
        """The arguments of the model's own forward pass, for one row."""
        if self.sight:
            return self.sight.own_inputs(tokens)
        return {"input_ids": torch.tensor([tokens], device=self.device)}

    def use(self, adapter: str | None) -> None:
        if adapter is not None and adapter != self._active:
            self.model.set_adapter(adapter)
            self._active = adapter
            self._keep_trainable()

    @contextmanager
    def without_adapters(self) -> Iterator[None]:
        with self.model.disable_adapter():
            yield
        self._keep_trainable()

    def playing(self, adapter: str | None) -> AbstractContextManager[None]:
        """Within the block, this adapter is in use. Under LoRA, None is the starting model."""
        self.use(adapter)
        return self.without_adapters() if self.adapters[0] and not adapter else nullcontext()

    def prepare_to_train(self, *, gradient_checkpointing: bool) -> None:
        """Training mode, but with no dropout: the trainer must compute what the sampler did."""
        self.train()
        for module in self.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
            if isinstance(getattr(module, "attention_dropout", None), float):
                vars(module)["attention_dropout"] = 0.0
        if gradient_checkpointing:
            self.model.activation_checkpointing_enable()

    def _row_by_row(self, queries: Sequence[Query], temperature: float) -> Tensor:
        """The model's own forward pass, once for each distinct context."""
        rows: dict[Tokens, list[Query]] = defaultdict(list)
        for query in queries:
            rows[query.context].append(query)
        answers = {}
        for context, asked in rows.items():
            logits = self.model(
                **self.own_inputs(context),
                use_cache=False,
                logits_to_keep=max(query.positions for query in asked),
            ).logits[0]
            for query in asked:
                tokens = torch.tensor(query.tokens, device=self.device)
                answers[query] = (
                    logits[-1, tokens].float()
                    if query.restricted
                    else logprobs_of(logits[-query.positions :], tokens, temperature)
                )
        return torch.cat([answers[query] for query in queries])

    @torch.no_grad()
    def _try_tree(self) -> str | None:
        """Hand the model's attention over to the tree, unless there is this reason not to."""
        decoder = self.model.get_decoder()
        own = decoder.config._attn_implementation
        self.head = Head(self.model.get_output_embeddings().weight, self.layout)

        tried = [tuple(token % self.layout.vocab_size for token in each) for each in SEQUENCES]
        if self.sight:
            tried[0] = self.sight.slots.expanded(self.sight.slots.mark, TRIAL) + tried[0]

        def by_tree() -> tuple[Tensor, Watched]:
            decoder.set_attn_implementation(ATTENTION)
            tree = Tree(tried, (), self.device, torch.float32, flash=False)
            hidden = self.hidden(tree.tokens, tree.positions, watched := Watched(tree))
            return self.head.logits(hidden[tree.rows((s, len(s)) for s in tried)]), watched

        for layer in self.linear_layers:
            hand_to_mixer(layer)
        decoder.set_attn_implementation("eager")  # only this one has all of a family's quirks
        with InFloat32():
            rows = (self.model(**self.own_inputs(each), use_cache=False) for each in tried)
            expected = torch.cat([row.logits[0] for row in rows])
            reason = why_not_exact(self.layout, expected, by_tree)
        if reason:
            decoder.set_attn_implementation(own)
            del self.head
        return reason

    def _keep_trainable(self) -> None:
        # peft freezes every adapter but the active one, and the optimizer has to know them all.
        for parameter in self.all_trained.values():
            parameter.requires_grad_(True)


def answers_to(
    policy_model: nn.Module,
    queries: Sequence[Query],
    temperature: float = 1.0,
    known: Sequence[Prefix] = (),
) -> list[Tensor]:
    """An answer for each query. One that is asked twice is computed once.

    `known` is for restricted queries, which read only their last position.
    """
    distinct = list(dict.fromkeys(queries))
    parts = policy_model(distinct, temperature, known).split(
        [len(query.tokens) for query in distinct]
    )
    answers = dict(zip(distinct, parts, strict=True))
    return [answers[query] for query in queries]


def pick_device() -> torch.device:
    """The GPU that a launcher has given this rank, or else the first, or else the CPU."""
    if torch.cuda.is_available() and os.environ.get("DS_ACCELERATOR") != "cpu":
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
    return torch.device("cpu")


def pick_dtype(name: str, device: torch.device) -> torch.dtype:
    """`auto` is bf16 only where the hardware has it: emulated, it is slower than fp32."""
    if name != "auto":
        return torch.bfloat16 if name == "bfloat16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = any(torch.cpu.get_capabilities().get(each) for each in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if native else torch.float32
