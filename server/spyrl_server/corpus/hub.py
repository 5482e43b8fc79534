"""Data sets on the Hugging Face hub, streamed."""

from collections.abc import Iterator

lazy from datasets import load_dataset

from spyrl_server.corpus.types import Record
from spyrl_server.errors import UserError, first_line

PREFIX = "hf:"


def hub_records(name: str) -> Iterator[Record]:
    """`name` is hf:OWNER/NAME, then optionally :CONFIG and :SPLIT."""
    path, config, split, *_ = [*name.removeprefix(PREFIX).split(":"), "", ""]
    try:
        rows = load_dataset(path, config or None, split=split or "train", streaming=True)
        for number, row in enumerate(rows, 1):
            yield Record(row, f"{name}:{number}")
    except Exception as error:  # the hub, the network and each file format have their own
        raise UserError(first_line(error)) from error
