"""The corpus."""

import asyncio
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, status
from pydantic import BaseModel, StringConstraints
from starlette.requests import ClientDisconnect

from spyrl_server.api.context import Id, Limit, Number, Server
from spyrl_server.corpus import Source, file_source
from spyrl_server.corpus.types import PASTED, Document, Rejection, Wanted
from spyrl_server.errors import UserError
from spyrl_server.records import DocumentRecord, FileRecord, Page
from spyrl_server.store import Store
from spyrl_server.store.catalog import DocumentFilter
from spyrl_server.store.imports import Imported
from spyrl_server.text import Text

router = APIRouter(prefix="/api/documents", tags=["documents"])

UPLOAD_PATH = f"{router.prefix}/files"
Name = Annotated[str, StringConstraints(min_length=1, max_length=500)]
Words = Annotated[str, Query(max_length=200)]
_ANY_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class NewDocument(BaseModel):
    text: Text


class Created(BaseModel):
    id: int


class Totals(BaseModel):
    training: int
    held_out: int
    withdrawn: int
    """The documents that are out of play, which the two counts above leave out."""
    rejected: int


@router.get("")
def list_documents(
    server: Server,
    q: Words = "",
    held_out: bool | None = None,
    file: Number = None,
    excerpt: Annotated[int | None, Query(ge=1)] = None,
    cursor: Number = None,
    limit: Limit = 50,
) -> Page[DocumentRecord]:
    """`q` has words of the text or the source. `excerpt` cuts each text to so many characters."""
    wanted = DocumentFilter(q, held_out, file)
    return server.store.catalog.documents(wanted, cursor=cursor, limit=limit, excerpt=excerpt)


@router.post("", status_code=status.HTTP_201_CREATED)
def add_document(server: Server, new: NewDocument) -> Created:
    """It joins the next epoch. A text that is already stored keeps its id."""
    if server.config.game.picture_size:
        raise UserError(f"this task is played on pictures: upload one to {UPLOAD_PATH}")
    with server.store.catalog.adding(PASTED):
        return Created(id=server.store.documents.add(Document(new.text, PASTED)))


@router.get("/files")
def list_files(
    server: Server, q: Words = "", cursor: Number = None, limit: Limit = 50
) -> Page[FileRecord]:
    """The newest come first. Each upload is a file of its own, whatever its name."""
    return server.store.catalog.files(q, cursor=cursor, limit=limit)


@router.post("/files", openapi_extra={"requestBody": {"required": True, "content": _ANY_BYTES}})
async def upload_file(
    server: Server, request: Request, name: Name, field: Name | None = None
) -> Imported:
    """The body is the file, and the ending of `name` gives its format. It joins the next epoch."""
    with NamedTemporaryFile(dir=server.config.run.dir.expanduser(), prefix=".upload-") as file:
        try:
            async for piece in request.stream():
                await asyncio.to_thread(file.write, piece)
            file.flush()
        except ClientDisconnect as error:
            raise UserError(f"{name} was cut off") from error
        except OSError as error:
            raise UserError(f"cannot store {name}: {error.strerror}") from error
        data = server.config.data
        wanted = Wanted(
            field or data.field,
            data.reference,
            data.encoding,
            bool(server.config.game.picture_size),
        )
        source = file_source(Path(file.name), f"upload {name}", wanted)
        return await asyncio.to_thread(_import, server.store, source)


@router.get("/files/{file}")
def get_file(server: Server, file: Id) -> FileRecord:
    return server.store.catalog.file(file)


@router.put("/files/{file}/withdrawal", status_code=status.HTTP_204_NO_CONTENT)
def withdraw_file(server: Server, file: Id) -> None:
    """No new game is dealt on the file's documents."""
    server.store.catalog.set_file_withdrawn(file, True)


@router.delete("/files/{file}/withdrawal", status_code=status.HTTP_204_NO_CONTENT)
def put_file_back(server: Server, file: Id) -> None:
    server.store.catalog.set_file_withdrawn(file, False)


@router.get("/counts")
def count_documents(server: Server) -> Totals:
    documents, rejected = server.store.documents, server.store.imports.rejected()
    return Totals(**vars(documents.counts()), withdrawn=documents.withdrawn(), rejected=rejected)


@router.get("/rejections")
def list_rejections(
    server: Server,
    q: Words = "",
    order: Literal["oldest", "newest"] = "oldest",
    cursor: Number = None,
    limit: Limit = 50,
) -> Page[Rejection]:
    """What was left out, and why."""
    return server.store.imports.rejections(
        q, cursor=cursor, limit=limit, newest_first=order == "newest"
    )


@router.get("/{document}")
def get_document(server: Server, document: Id) -> DocumentRecord:
    return server.store.documents.get(document)


@router.put("/{document}/withdrawal", status_code=status.HTTP_204_NO_CONTENT)
def withdraw_document(server: Server, document: Id) -> None:
    """No new game is dealt on it."""
    server.store.catalog.set_withdrawn(document, True)


@router.delete("/{document}/withdrawal", status_code=status.HTTP_204_NO_CONTENT)
def put_document_back(server: Server, document: Id) -> None:
    server.store.catalog.set_withdrawn(document, False)


def _import(store: Store, source: Source) -> Imported:
    with store.catalog.adding(source.name):
        return store.imports.add([replace(source, stamp="", is_upload=True)])
