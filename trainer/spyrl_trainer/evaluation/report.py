"""A run as one HTML file that needs nothing else."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from spyrl_server.config.folder import RunFolder, shareable
from spyrl_server.corpus.pictures import PICTURES_FOLDER, Pictures, keys_in
from spyrl_server.episode.outline import Curve, Outline
from spyrl_server.evaluation.audits import Audit
from spyrl_server.evaluation.blind_comparison import Tally
from spyrl_server.evaluation.result import EXAMPLES, RunResult, result_of
from spyrl_server.files import shipped
from spyrl_server.play.method import Method
from spyrl_server.records import CorpusSeen, Metrics
from spyrl_trainer.evaluation.charts import Chart
from spyrl_trainer.monitoring.metrics import read_log

_ALL_EXAMPLES = 12
_PICTURE_SIZE = 256


def render(
    method: Method,
    folder: RunFolder,
    audits: Sequence[Audit],
    corpus: CorpusSeen,
    people: Sequence[Tally],
) -> str:
    templates = Environment(
        loader=FileSystemLoader([Path(__file__).parent, shipped("web")]),
        autoescape=True,
        undefined=StrictUndefined,
    )
    templates.filters["capital"] = lambda text: text[:1].upper() + text[1:]
    config, task, updates = method.config, method.settings.task, read_log(folder.metrics)
    templates.globals["picture"] = cache(partial(_picture, folder))
    result = result_of(folder, len(updates), config.run.steps, _ALL_EXAMPLES)
    return templates.get_template("report.html").render(
        name=folder.path.resolve().name,
        model=config.model.name,
        instructions=task.plain_text(think=False),
        result=result,
        leading_examples=EXAMPLES,
        corpus=corpus,
        people=people,
        charts=list(_charts(result, method.outline, updates)),
        audits=audits,
        settings=yaml.safe_dump(shareable(config), sort_keys=False),
    )


def _picture(folder: RunFolder, document: str) -> str | None:
    """The address of the document's picture, which holds the picture itself."""
    if not (keys := keys_in(document)):
        return None
    return Pictures(folder.path / PICTURES_FOLDER, _PICTURE_SIZE).data_url(keys[0])


def _charts(result: RunResult, method: Outline, updates: Sequence[Metrics]) -> Iterator[Chart]:
    if scores := result.scores:
        yield Chart(Curve("score", "Held-out score", scores.meaning), scores.points, scores.levels)
    numbers = {update.step: update.numbers() for update in updates}
    own = method.all_curves(name for update in updates for name in update.figures)
    for curve in (*own, *result.common_curves):
        if points := [(n, at[curve.figure]) for n, at in numbers.items() if curve.figure in at]:
            yield Chart(curve, points, {} if curve.chance is None else {"chance": curve.chance})
