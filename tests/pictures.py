"""Small pictures, and a tiny random model that sees them through SmolVLM's own processor."""

import io

import pytest
import torch
from PIL import Image
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

SMOL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
COLOURS = ["red", "green", "blue", "yellow", "purple", "orange", "black", "pink"]


def drawn(colour, size=(60, 40)):
    """Its top left corner is white, which shows how it is turned."""
    image = Image.new("RGB", size, colour)
    image.paste("white", (0, 0, 16, 16))
    return image


def file_of(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.fixture(scope="session")
def seeing_model(tmp_path_factory):
    folder, layout = tmp_path_factory.mktemp("seeing"), AutoConfig.from_pretrained(SMOL_VLM)
    small = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
    layout.vision_config.update(small | {"num_hidden_layers": 1, "initializer_range": 0.1})
    layout.text_config.update(small | {"num_hidden_layers": 2, "num_key_value_heads": 2})
    layout.text_config.update({"head_dim": 32, "initializer_range": 0.1})
    torch.manual_seed(0)
    AutoModelForImageTextToText.from_config(layout, dtype="float32").save_pretrained(folder)
    AutoProcessor.from_pretrained(SMOL_VLM).save_pretrained(folder)
    return folder


@pytest.fixture
def on_pictures(seeing_model, tmp_path):
    """The overrides that make a tiny run one on pairs of pictures."""
    (folder := tmp_path / "pictures").mkdir()
    for colour, other in zip(COLOURS, reversed(COLOURS), strict=True):
        drawn(colour).save(folder / f"{colour}_original.png")
        drawn(other).rotate(180).save(folder / f"{colour}_modified.png")
    rules = "game={picture_size: 512, rounds: 1, players: 3, voters: 3, think: false}"
    places = [f"model.name={seeing_model}", f"data.paths=[{folder}]"]
    return ["task=pictures", rules, *places, "eval.documents=0", "eval.score=null"]
