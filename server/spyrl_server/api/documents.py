"""The corpus."""

from fastapi import APIRouter, status
from pydantic import BaseModel

from spyrl_server.api.context import Id, Limit, Number, Server
from spyrl_server.corpus.types import Document
from spyrl_server.records import DocumentRecord, Page
from spyrl_server.text import Text

router = APIRouter(prefix="/api/documents", tags=["documents"])


class NewDocument(BaseModel):
    text: Text


class Created(BaseModel):
    id: int


@router.get("")
def list_documents(
    server: Server, held_out: bool | None = None, cursor: Number = None, limit: Limit = 50
) -> Page[DocumentRecord]:
    return server.store.documents.page(held_out=held_out, cursor=cursor, limit=limit)


@router.post("", status_code=status.HTTP_201_CREATED)
def add_document(server: Server, new: NewDocument) -> Created:
    """It joins the next epoch. A text that is already stored keeps its id."""
    return Created(id=server.store.documents.add(Document(new.text, "upload")))


@router.get("/{document}")
def get_document(server: Server, document: Id) -> DocumentRecord:
    return server.store.documents.get(document)
