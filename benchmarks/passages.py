"""Cut reports into short passages, with every fifth report kept apart for evaluation.

python -m benchmarks.passages govreport.jsonl passages/
"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path

WORDS = range(35, 56)
_SENTENCE_END = re.compile(r"(?<=[a-z0-9)][.?])\s+(?=[A-Z])")


def passages(report: str) -> Iterator[str]:
    """Runs of whole sentences. A run that overshoots is dropped."""
    words: list[str] = []
    for sentence in _SENTENCE_END.split(report):
        words += sentence.split()
        if len(words) in WORDS:
            yield " ".join(words)
        if len(words) >= WORDS.start:
            words = []


def write_split(reports: Path, folder: Path) -> tuple[Path, Path]:
    """The files of passages to train on and to evaluate on."""
    texts = list(
        dict.fromkeys(json.loads(row)["report"] for row in reports.read_bytes().splitlines())
    )
    unseen = dict.fromkeys(passage for text in texts[::5] for passage in passages(text))
    seen = [
        p for text in texts if text not in texts[::5] for p in passages(text) if p not in unseen
    ]
    folder.mkdir(parents=True, exist_ok=True)
    files = folder / "train.jsonl", folder / "unseen.jsonl"
    for file, rows in zip(files, (seen, unseen), strict=True):
        file.write_text("".join(json.dumps({"text": row}) + "\n" for row in rows))
    return files


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path)
    parser.add_argument("folder", type=Path)
    print(*write_split(**vars(parser.parse_args())))
