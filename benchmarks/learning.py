"""Does the model get better? Each recipe on real documents, against people's summaries.

    python -m benchmarks.learning DATA FOLDER [ROW ...]

DATA holds the files that docs/results.md names. A row that FOLDER has already is not made again,
so several copies of this command can share the rows, and a last one prints the whole table.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import spyrl
from benchmarks import supervised
from benchmarks.passages import write_split
from spyrl_server.evaluation.rouge import rouge_of
from spyrl_server.measures.overlap import copying

START, SUPERVISED = "start", "supervised"
_SMALL, _LARGER = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M"))
_TASK = "{extends: one-sentence, game: {max_document_tokens: 224, max_output_tokens: 36}}"
_STORIES = """{extends: one-sentence, score: open-quality, game: {max_output_tokens: 96},
  plain: Write a very short story of three sentences for this prompt.}"""
_TEST_STORIES = 32
_UNGUARDED = "train.min_detection=0 train.gate.accuracy_to_perform=0 train.gate.error_to_detect=1"
_PAPER = "reward.fouls=false reward.civilians=votes reward.beta=0.1 train.decoys=0"
_RECIPES = {
    "paper": f"spy-demo {_PAPER} {_UNGUARDED}",
    "spy": "spy-demo",
    "no-spy": f"spy-demo game.mask=0 {_UNGUARDED}",
    "altered": "spy-demo task={folder}/altered.yaml",
    "reader": "demo",
}


@dataclass(frozen=True)
class Row:
    """One model's outputs for the test documents of one corpus."""

    corpus: str
    recipe: str
    seed: int = 0
    model: str = _SMALL

    @property
    def name(self) -> str:
        size = "" if self.model == _SMALL else "-360M"
        return f"{self.corpus}-{self.recipe}{size}" + (f"-{self.seed}" if self.seed else "")


ROWS = [
    *(Row("dialogsum", recipe) for recipe in (START, "paper", "spy", "no-spy", "altered")),
    *(Row("dialogsum", "reader", seed) for seed in range(3)),
    Row("dialogsum", SUPERVISED),
    *(Row("dialogsum", recipe, model=_LARGER) for recipe in (START, "reader")),
    *(
        Row(corpus, recipe)
        for corpus in ("scitldr", "govreport", "stories")
        for recipe in (START, "reader")
    ),
]


def main(data: Path, folder: Path, rows: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "altered.yaml").write_text("{extends: one-sentence, degradation: alter}")
    print("| Row | Specific ROUGE-L | ROUGE-L | Copying | Finished | Words | Quality | Likeness |")
    print("|---" * 8 + "|")
    for row in ROWS:
        if row.name in rows or not rows:
            if not (line := folder / f"{row.name}.txt").exists():
                line.write_text(_line(row, data, folder))
            print(line.read_text(), flush=True)


def _line(row: Row, data: Path, folder: Path) -> str:
    if row.corpus == "govreport":
        train, test = write_split(data / "govreport.jsonl", folder / "govreport")
    elif row.corpus == "stories":
        prompts = (data / "writing_prompts.jsonl").read_bytes().splitlines()
        lines = [json.dumps({"text": json.loads(each)["prompt"]}) + "\n" for each in prompts]
        train, test = folder / "stories-train.jsonl", folder / "stories-test.jsonl"
        train.write_text("".join(lines[_TEST_STORIES:]))
        test.write_text("".join(lines[:_TEST_STORIES]))
    else:
        train, test = (data / f"{row.corpus}_{part}.jsonl" for part in ("train", "test"))
    (task := folder / f"{row.corpus}.yaml").write_text(
        _STORIES if row.corpus == "stories" else _TASK
    )
    documents = [json.loads(line) for line in test.read_bytes().splitlines()][:150]
    if not (file := folder / f"{row.name}.jsonl").exists():
        if row.recipe == SUPERVISED:
            supervised.main(
                data / "dialogsum_labelled.jsonl", test, folder / SUPERVISED, start=False
            )
            (folder / SUPERVISED / "supervised.jsonl").rename(file)
        else:
            model = row.model if row.recipe == START else _train(row, train, test, folder)
            written = spyrl.generate(model, documents, task=str(task))
            file.write_text("".join(f"{each.model_dump_json()}\n" for each in written))
    return f"| {' | '.join([row.name, *_figures(documents, file, task)])} |"


def _train(row: Row, train: Path, test: Path, folder: Path) -> str:
    """The last checkpoint is scored, so the test file only keeps its near twins out of play."""
    config, *overrides = _RECIPES[row.recipe].format(folder=folder).split()
    overrides += [f"run.dir={folder / row.name}", f"run.seed={row.seed}", f"model.name={row.model}"]
    overrides += [f"data.paths={train}", f"data.held_out_paths={test}", "eval.documents=0"]
    if row.corpus == "stories":
        overrides += [
            f"task={folder / 'stories.yaml'}",
            "game.max_output_tokens=96",
            "run.steps=12",
        ]
    if row.model == _LARGER:  # as many updates as fit in half an hour on one core
        overrides += ["run.steps=16"]
    return f"{spyrl.run(config, [*overrides, 'server.port=0']).path}@last"


def _figures(documents: list[dict[str, str]], file: Path, task: Path) -> list[str]:
    outputs = [json.loads(line)["output"] for line in file.read_bytes().splitlines()]
    copied = fmean(copying(row["text"], each) for row, each in zip(documents, outputs, strict=True))
    quality, rouge = spyrl.evaluate("quality", documents, outputs=file, task=str(task)), ["", ""]
    if "references" in documents[0]:
        found = spyrl.evaluate("rouge", documents, outputs=file)
        rouge = [f"{100 * (found.specific or 0):.1f}", f"{100 * found.score:.1f}"]
    shape = [f"{copied:.2f}", f"{quality.finished:.0%}", f"{quality.words:.0f}"]
    others = rouge_of([[each] for each in outputs[1:] + outputs[:1]], outputs)
    likeness = fmean(each.plain for each in others)  # of outputs for different documents
    return [*rouge, *shape, f"{quality.score:.3f}", f"{100 * likeness:.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", nargs="*", help=" ".join(row.name for row in ROWS))
    main(**vars(parser.parse_args()))
