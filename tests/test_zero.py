import json
import os
import subprocess
from itertools import product

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from spyrl_server.config.settings import load_settings
from spyrl_trainer.cli.stack import launcher
from spyrl_trainer.update.packing import micro_batches
from tests import tiny
from tests.families import FAMILIES, model_in
from tests.games import learner_of, relative_error
from tests.services import PROJECT, need_module
from tests.zero_ranks import BEFORE_SAVING, work

KINDS = {
    "full": ["train.lr=1e-3"],
    "adapters": ["train.lr=1e-3", "model.policies=separate", "model.lora_rank=3"],
    "bf16": ["train.lr=1e-6", "model.dtype=bfloat16"],
}
RANKS = ["null", "4"]
CASES = [(kind, stage) for kind in KINDS for stage in (1, 2, 3)]


@pytest.fixture(scope="module")
def results(model_of, tmp_path_factory):
    """Two ranks train and save. Then three take up those checkpoints, as plain PyTorch does."""
    need_module("deepspeed")
    folder = tmp_path_factory.mktemp("zero")
    common = ["summarization", f"model.name={model_of('qwen3')}", *tiny.OVERRIDES]
    common += ["train.kl=0.1", "train.max_grad_norm=0.5", "train.micro_batch_tokens=420"]

    for kind, overrides in KINDS.items():
        config = load_settings(common[0], [*common[1:], *overrides]).config
        start = learner_of(config)
        (folder / f"{kind}-start").mkdir()
        start.save(folder / f"{kind}-start").result()
        work(start, folder / f"{kind}-plain-2")
        work(learner_of(config), folder / f"{kind}-plain-3", folder / f"{kind}-plain-2/checkpoint")
    for ranks in (2, 3):
        jobs = [
            [
                [*common, *KINDS[kind], f"train.zero_stage={stage}"],
                str(folder / f"{kind}-{stage}-{ranks}"),
                str(folder / f"{kind}-{stage % 3 + 1}-2/checkpoint") if ranks == 3 else None,
            ]
            for kind, stage in CASES
        ]
        on_ranks(ranks, jobs, folder)
    return folder


def on_ranks(ranks, jobs, folder):
    (folder / "jobs.json").write_text(json.dumps(jobs))
    command = [*launcher(list(range(ranks))), "--module", "tests.zero_ranks", folder / "jobs.json"]
    on_the_cpu = {"DS_ACCELERATOR": "cpu", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        command,
        cwd=PROJECT,
        env=os.environ | on_the_cpu,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def families(model_of, tmp_path_factory):
    """The stages take turns, so each family that can take both is trained under 2 and 3."""
    need_module("deepspeed")
    folder, jobs = tmp_path_factory.mktemp("families"), []
    for number, (family, rank) in enumerate(product(FAMILIES, RANKS)):
        overrides = [f"model.name={model_in(family, model_of)}", *tiny.OVERRIDES, "train.kl=0"]
        overrides += [f"model.lora_rank={rank}", "train.micro_batch_tokens=420"]
        learner = learner_of(load_settings("summarization", overrides).config)
        work(learner, folder / f"{family}-{rank}-plain")
        third = family != "qwen3_5" and (number + number // 2) % 2
        stage = f"train.zero_stage={2 + third}"
        jobs.append([["summarization", *overrides, stage], str(folder / f"{family}-{rank}")])
    on_ranks(2, jobs, folder)
    return folder


@pytest.mark.parametrize("rank", RANKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_two_ranks_equal_one_process_in_every_family(families, family, rank):
    """Adam's first moment is the mean of the gradients, so it shows any error in them."""
    folders = [families / f"{family}-{rank}{who}" for who in ("", "-plain")]
    got, expected = (masters(each, "exp_avg") for each in folders)
    assert got.keys() == expected.keys()
    assert relative_error(got.values(), expected.values()) < 1e-3
    if rank == "null":  # the ranks' files together hold what one process writes in one
        ours, plain = (tensors_in(each.glob("weights/model*.safetensors")) for each in folders)
        assert {n: t.shape for n, t in ours.items()} == {n: t.shape for n, t in plain.items()}


def masters(folder, kept="weights"):
    return tensors_in(folder.glob(f"**/{kept}-*.safetensors"))


def tensors_in(paths):
    named = [each for path in paths for each in load_file(path).items()]
    assert len(named) == len(dict(named)) > 0
    return dict(sorted(named))


def test_the_ranks_work_is_uneven():
    detection, performing = BEFORE_SAVING
    assert list(map(len, micro_batches(detection[1:], 420, ranks=2))) == [1, 0]
    assert len(set(map(len, micro_batches(performing[:1], 420, ranks=2)))) == 2


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize(("kind", "stage"), CASES)
def test_ranks_give_the_weights_of_plain_pytorch(results, kind, stage, ranks):
    start = masters(results / f"{kind}-start")
    folders = [results / f"{kind}-{who}-{ranks}" for who in (stage, "plain")]
    got, expected = ([masters(each)[name] - start[name] for name in start] for each in folders)
    # bf16 rounds each micro-batch's gradient, and Adam turns a rounded sign into a whole step.
    assert relative_error(got, expected) < (0.15 if kind == "bf16" else 1e-3)
    got, expected = (json.loads((each / "reports.json").read_text()) for each in folders)
    assert got == [
        pytest.approx(each, rel=0.02 if kind == "bf16" else 1e-4, abs=1e-5) for each in expected
    ]


@pytest.mark.parametrize("stage", [1, 2, 3])
def test_published_weights_load_with_their_tied_head(results, stage):
    folder = results / f"full-{stage}-2"
    model = AutoModelForCausalLM.from_pretrained(folder / "weights")
    trained = masters(folder / "checkpoint")
    assert all(torch.equal(each, trained[name]) for name, each in model.named_parameters())
    head = tensors_in(folder.glob("weights/model-*.safetensors"))["lm_head.weight"]
    assert torch.equal(head, trained["model.embed_tokens.weight"])
