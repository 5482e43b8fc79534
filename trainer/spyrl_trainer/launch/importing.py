"""Reading the documents in, with a progress bar: into a run's store, or into a scratch one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from spyrl_server.config.folder import RunFolder
from spyrl_server.config.schema import DataConfig
from spyrl_server.config.settings import Settings
from spyrl_server.corpus import Source, sources_of
from spyrl_server.corpus.types import FieldChoice
from spyrl_server.errors import UserError
from spyrl_server.progress import bar, log
from spyrl_server.store import Store, open_store

_SHOWN = 5


def sources_for(settings: Settings) -> list[Source]:
    pictures = bool(settings.config.game.picture_size)
    return sources_of(settings.config.data, settings.given_files, pictures=pictures)


def import_documents(sources: list[Source], store: Store) -> None:
    with bar("Reading documents", sum(source.size for source in sources)) as advance:
        imported = store.imports.add(sources, advance)
    _report_fields(imported.fields)
    if moved := store.split.moved:
        log.info("%d documents went to the side of a near twin or of an earlier version.", moved)
    _report_references(store)


def report_import(store: Store) -> None:
    counts = store.documents.counts()
    if counts.training or counts.held_out:
        log.info("%d documents to play, and %d held out.", counts.training, counts.held_out)
    if rejected := store.imports.rejected():
        shown = "\n  ".join(_first_rejections(store))
        log.warning("%d left out (`spyrl inspect` lists all):\n  %s", rejected, shown)


def need_some_to_play(store: Store) -> None:
    _need_some(store)
    if not (counts := store.documents.counts()).training:
        raise UserError(
            f"no usable documents: all {counts.held_out} are held out. "
            "Add more, or lower data.held_out."
        )


def need_documents(data: DataConfig) -> None:
    if not data.paths:
        raise UserError("no documents: name some, as in 'data.paths=[reports.jsonl,docs/]'")


@contextmanager
def scratch_store(settings: Settings, *, may_be_empty: bool = False) -> Iterator[Store]:
    """The documents as a run would hold them, in a folder that is removed afterwards."""
    config = settings.on_one_machine().config
    if not may_be_empty:
        need_documents(config.data)
    sources = sources_for(settings)
    with TemporaryDirectory(prefix="spyrl-") as path:
        folder = RunFolder(Path(path))
        folder.claim()
        with open_store(config, folder, writing=True, task=settings.task) as store:
            import_documents(sources, store)
            if not may_be_empty:
                _need_some(store)
            yield store


def _need_some(store: Store) -> None:
    counts = store.documents.counts()
    if not counts.training + counts.held_out:
        why = "; ".join(_first_rejections(store)) or "data.paths has no files"
        raise UserError(f"no usable documents. {why}")


def _report_fields(choices: list[FieldChoice]) -> None:
    """Tables with the same fields share a line, since a corpus may come in a thousand shards."""
    alike: dict[tuple[str, tuple[str, ...]], list[FieldChoice]] = {}
    for choice in choices:
        alike.setdefault((choice.taken, choice.left), []).append(choice)
    for first, *others in alike.values():
        log.info("%s.%s", first, f" The same goes for {len(others)} more." if others else "")


def _report_references(store: Store) -> None:
    fields, counts = store.documents.reference_fields(), store.documents.counts()
    for field, count in fields.items():
        log.info(
            "References come from %s, for %d of %d held-out documents.",
            *(field, count, counts.held_out),
        )
    if (named := store.documents.named_reference) and not fields:
        if counts.held_out:
            raise UserError(
                f"data.reference: none of the {counts.held_out} held-out documents has anything in "
                f"a field called {named}. Check the name, or name the file that has this field "
                "in data.held_out_paths."
            )
        if counts.training:
            raise UserError(
                "data.reference counts only for held-out documents, and there are none: "
                "raise data.held_out, or name a file in data.held_out_paths."
            )


def _first_rejections(store: Store) -> list[str]:
    return [str(each) for each in store.imports.rejections(limit=_SHOWN).items]
