"""Tiny random models with a real tokenizer, made on the spot."""

from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedTokenizerFast,
)

from spyrl_server.config.user_code import SHIPPED_TASKS
from spyrl_server.corpus import demo

DOCUMENTS = demo.reports()[:14]
START, END, OTHER_END = 0, 1, 2
VOCABULARY = 1024  # more than the tokenizer has, as in Qwen

OVERRIDES = [
    "run.steps=4",
    "model.dtype=float32",
    "data.held_out=0.2",
    "game.max_document_tokens=128",
    "game.max_think_tokens=4",
    "game.max_output_tokens=6",
    "game.max_vote_tokens=4",
    "reward.fouls=false",  # nearly all of a random model's outputs would be fouls
    "train.schedule=strict",  # so that a few updates show both phases
    "train.games_per_step=3",
    "train.minibatches=2",
    "train.lr=1e-3",
    "eval.documents=2",
    "eval.score=overlap",
    "server.port=0",
]

CHAT = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant{{ '\n' }}"
)


@cache
def _tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    prompts = (SHIPPED_TASKS / "summarization.yaml").read_text()
    trainer = trainers.BpeTrainer(
        vocab_size=1000,
        special_tokens=["<|im_start|>", "<|im_end|>", "<|endoftext|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([prompts, *demo.reports()[:50]], trainer)
    tokenizer.add_tokens(["<think>", "</think>"])
    return tokenizer


def save_model(folder, kind, *, chat=CHAT, generation=(), text=None, **options):
    """With `text`, the model is multimodal, and that is what differs in its text part."""
    shape = {
        "vocab_size": VOCABULARY,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 2048,
        "initializer_range": 0.2,
        "tie_word_embeddings": True,
        "bos_token_id": START,
        "eos_token_id": END,
        "pad_token_id": None,
    }
    torch.manual_seed(0)
    if text is None:
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **shape | options))
    else:
        options |= {"text_config": shape | text, "tie_word_embeddings": True}
        model = AutoModelForImageTextToText.from_config(AutoConfig.for_model(kind, **options))
    model.generation_config.update(**{"eos_token_id": [END, OTHER_END]} | dict(generation))
    model.save_pretrained(folder)
    PreTrainedTokenizerFast(
        tokenizer_object=_tokenizer(),
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        chat_template=chat,
    ).save_pretrained(folder)
    return folder
