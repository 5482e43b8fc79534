"""`spyrl inspect`: what a run would make of its documents, before anything is played."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from spyrl_server.config.settings import Settings
from spyrl_server.corpus.survey import Survey, survey_of
from spyrl_server.errors import UserError
from spyrl_server.play.episodes import case_of
from spyrl_server.play.method import Method, needs_of
from spyrl_server.progress import log
from spyrl_server.sampling.prompts import Prompter, check_context
from spyrl_server.sampling.tokenizer import ChatTokenizer
from spyrl_server.store import Store, plays_passages
from spyrl_trainer.checkpoint.model_reference import reference_to, run_of
from spyrl_trainer.launch.importing import scratch_store
from spyrl_trainer.launch.methods import method_of

_SAMPLE = 1000
_MEASURED_CHARACTERS = 200_000
"""Of a longer document, the beginning is counted and scaled."""
POINTS = {"shortest": 0.0, "10%": 0.1, "median": 0.5, "90%": 0.9, "longest": 1.0}


class Inspection(BaseModel):
    """The counts, lengths and prompts of a run that has not begun."""

    accepted: int
    rejected: int
    training: int
    held_out: int
    epochs: float | None
    survey: Survey
    sampled: int
    """How many documents the lengths and `cut` are from."""
    characters: dict[str, int]
    tokens: dict[str, int] = {}
    passages: bool
    """Whether a document that is too long is played as passages, or else keeps its beginning."""
    cut: int | None = None
    """How many are too long. None, with no tokens or prompts, if the tokenizer cannot be had."""
    prompts: dict[str, str] = {}


@contextmanager
def inspected(settings: Settings) -> Iterator[tuple[Inspection, Store]]:
    """What was found, and a store that lasts long enough to list its documents and rejections."""
    settings.load_code()
    method = method_of(settings)
    with scratch_store(settings, may_be_empty=not method.needs_documents) as store:
        yield _inspect(method, store), store


def _inspect(method: Method, store: Store) -> Inspection:
    config, counts = method.config, store.documents.counts()
    sample, accepted = store.documents.sample(_SAMPLE), counts.training + counts.held_out
    games = config.run.steps * config.train.games_per_step
    found = Inspection(
        accepted=accepted,
        rejected=store.imports.rejected(),
        training=counts.training,
        held_out=counts.held_out,
        epochs=games / counts.training if counts.training else None,
        survey=survey_of(store.documents.all(), *store.documents.twins()),
        passages=plays_passages(method.settings, store),
        sampled=len(sample),
        characters=_spread(len(each.text) for each in sample),
    )
    try:
        earlier = run_of(config.model.location) and reference_to(config.model.location)
        tokenizer = ChatTokenizer(earlier.model if earlier else config.model)
    except UserError as error:
        log.warning("Tokens are not counted, and no prompts are shown: %s", error)
        return found
    prompter = Prompter(method.settings.task, config.game, tokenizer)
    try:
        check_context(needs_of(method, prompter).context, tokenizer.context, config.model.name)
    except UserError as error:
        log.warning("A run would be refused: %s", error)
    tokens = [_tokens(tokenizer, each.text) for each in sample]
    over = sum(count > config.game.max_document_tokens for count in tokens)
    found.tokens, found.cut = _spread(tokens), round(over * accepted / (len(sample) or 1))
    shown = min(sample, key=lambda each: (each.held_out, each.id), default=None)
    text, row = (shown.text, store.documents.row(shown.id)) if shown else ("", {})
    found.prompts = _prompts(method, prompter.about(row), text)
    return found


def _tokens(tokenizer: ChatTokenizer, text: str) -> int:
    start = text[:_MEASURED_CHARACTERS]
    return round(len(tokenizer.text(start)) * len(text) / len(start))


def _spread(values: Iterable[int]) -> dict[str, int]:
    if not (ordered := sorted(values)):
        return {}
    return {name: ordered[round(share * (len(ordered) - 1))] for name, share in POINTS.items()}


def _prompts(method: Method, prompter: Prompter, text: str) -> dict[str, str]:
    case = case_of(prompter, text, number=1, seed=method.config.run.seed)
    plain = prompter.plain(prompter.document(case.document))
    prompts = method.sample_prompts(prompter, case) | {"plain": plain}
    return {name: prompter.tokenizer.spelled(tokens) for name, tokens in prompts.items()}
