"""What a policy wrote for the held-out documents, kept by step in the run's folder."""

from pathlib import Path

from spyrl_server.files import write_atomically
from spyrl_server.records import HeldOutOutput


class HeldOut:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, step: int) -> list[HeldOutOutput] | None:
        if not self._path(step).is_file():
            return None
        lines = self._path(step).read_bytes().splitlines()
        return [HeldOutOutput.model_validate_json(line) for line in lines]

    def write(self, step: int, outputs: list[HeldOutOutput]) -> None:
        write_atomically(self._path(step), "".join(o.model_dump_json() + "\n" for o in outputs))

    def _path(self, step: int) -> Path:
        return self._folder / f"step-{step:06}.jsonl"
