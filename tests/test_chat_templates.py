"""What is trained is what a server makes of the same message, for each kind of tokenizer."""

import json
import shutil
from random import Random

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from spyrl_server.errors import UserError
from spyrl_server.sampling.chat_template import PLAIN_TEMPLATE
from spyrl_server.sampling.tokenizer import ChatTokenizer
from spyrl_server.sampling.turn_sampler import TurnSampler
from tests.scripted import ScriptedSampler
from tests.tiny import CHAT, DOCUMENTS

INSTRUCTIONS = (
    "<s>{% for m in messages %}[{{ m.role }}] {{ m.content | trim }} [/{{ m.role }}]{% endfor %}"
)
ENDINGS = ["", " ", "\n", "\n\n", ".", " 42", "  a", "水", "…\t"]


def sentence_piece(legacy):
    """As Llama 2's, which puts a space before every piece, or Mistral's, before only the first."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    specials = ["<s>", "</s>", "<unk>"]
    trainer = trainers.BpeTrainer(vocab_size=700, special_tokens=specials, show_progress=False)
    tokenizer.train_from_iterator([*DOCUMENTS, "\n\n[/]<>水…\t4 2 Yes No"], trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    if legacy:
        spaces = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Sequence(spaces), None
    tokenizer.decoder = decoders.Metaspace()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")


@pytest.fixture
def folder_with(model_of, tmp_path):
    def folder_with(template, kind="bytes", controls=()):
        folder = shutil.copytree(model_of(), tmp_path / "model")
        (folder / "chat_template.jinja").unlink()
        own = AutoTokenizer.from_pretrained(folder)
        own = own if kind == "bytes" else sentence_piece(kind == "legacy")
        own.add_tokens(list(controls), special_tokens=True)
        own.chat_template = template
        own.save_pretrained(folder)
        return str(folder)

    return folder_with


@pytest.fixture
def prompter_on(prompter_with, tmp_path):
    def prompter_on(folder, *overrides, **task):
        (path := tmp_path / "task.yaml").write_text(json.dumps({"extends": "one-sentence"} | task))
        return prompter_with(f"task={path}", *overrides, tokenizer=ChatTokenizer(folder))

    return prompter_on


@pytest.mark.parametrize("system", [None, "You are an editor."])
@pytest.mark.parametrize("template", [CHAT, INSTRUCTIONS, None], ids=["chat", "trims", "none"])
@pytest.mark.parametrize("kind", ["bytes", "metaspace", "legacy"])
def test_the_plain_prompt_has_the_served_tokens(folder_with, prompter_on, kind, template, system):
    folder = folder_with(template, kind)
    prompter, random = prompter_on(folder, system=system), Random(0)
    served = AutoTokenizer.from_pretrained(folder)
    for ending in ENDINGS:
        for length in (random.randint(1, 60), random.randint(140, 200)):
            text = random.choice(DOCUMENTS)[:length] + ending
            shown = prompter.task.enclosable(text)
            chat = [{"role": "system", "content": system}] * bool(system)
            chat += [{"role": "user", "content": f"{shown}\n\nSummarize the text in one sentence."}]
            expected = served.apply_chat_template(
                chat, add_generation_prompt=True, chat_template=template or PLAIN_TEMPLATE
            )
            assert list(prompter.plain(prompter.document(text))) == expected["input_ids"]


def test_a_template_that_states_the_date_always_states_the_same(folder_with, prompter_on):
    prompter = prompter_on(folder_with("Today is {{ strftime_now('%d %b %Y') }}. " + CHAT))
    prompt = prompter.tokenizer.decode(prompter.plain(prompter.document("A mill.")))
    assert prompt.startswith("Today is 01 Jan 2026.")


def test_a_template_that_takes_no_system_prompt_says_what_to_do(folder_with, prompter_on):
    refusing = "{{ raise_exception('No system role') if messages[0].role == 'system' }}" + CHAT
    with pytest.raises(UserError, match=r"No system role.*move the task's `system`"):
        prompter_on(folder_with(refusing), system="You are an editor.")


HARMONY = ["<|channel|>", "<|message|>", "<|start|>", "<|end|>"]
ANALYSIS = "<|channel|>analysis<|message|>I am the spy."
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
REASONED = {
    "gpt-oss": (HARMONY, ANALYSIS, FINAL),
    "gemma-4": (["<|channel>", "<channel|>"], "<|channel>thought\nI am the spy.", "<channel|>"),
    "ministral": (["[THINK]", "[/THINK]"], "[THINK]I am the spy.", "[/THINK]"),
}


@pytest.mark.anyio
@pytest.mark.parametrize("cut_short", [False, True])
@pytest.mark.parametrize("family", REASONED)
async def test_reasoning_in_a_channel_stays_private(folder_with, prompter_on, family, cut_short):
    controls, reasoning, closing = REASONED[family]
    room = ("game.think=true", "game.max_think_tokens=40", "game.max_output_tokens=20")
    prompter = prompter_on(folder_with(CHAT, controls=controls), *room)
    first = reasoning + (" So I am." * 40 if cut_short else f"{closing}A mill.")
    players = ScriptedSampler(
        prompter.tokenizer, lambda text: "A mill." if "spy" in text else first
    )
    sampler = TurnSampler(prompter, players, game=0, seed=0)
    prompt = prompter.plain(prompter.document("A mill."))
    [turn] = (await sampler.write("performer", {1: prompt}, think=True)).values()
    assert turn.text == "A mill."
    assert "I am the spy." in turn.thoughts
    assert closing in prompter.tokenizer.spelled(turn.actions[-1].sequence)
