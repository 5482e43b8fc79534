"""Sending an export to the Hugging Face hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

lazy from huggingface_hub import HfApi

from spyrl_server.errors import UserError, first_line


def open_repository(name: str) -> str:
    """Make the repository, private, and return its full name. One that holds a model is refused."""
    with _explained(name, "Nothing was exported"):
        name = HfApi().create_repo(name, private=True, exist_ok=True).repo_id
        files = HfApi().list_repo_files(name)
    if any(file.endswith((".safetensors", ".bin", ".gguf")) for file in files):
        raise UserError(f"{name} on the hub holds a model already: name a new repository")
    return str(name)


def push(folder: Path, name: str, step: int) -> None:
    with _explained(name, f"The export is whole, and `hf upload {name} {folder}` sends it"):
        HfApi().upload_folder(repo_id=name, folder_path=folder, commit_message=f"Add step {step}")


@contextmanager
def _explained(name: str, outcome: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub, the network and the upload each have their own
        raise UserError(
            f"cannot write to {name} on the hub ({first_line(error)}): check the name, the "
            f"network, and that HF_TOKEN may write. {outcome}."
        ) from error
