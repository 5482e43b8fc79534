"""Tasks: the prompts, the degradation and the default lengths, each in one YAML file."""

import re
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

from jinja2 import StrictUndefined, Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import Field, ValidationError, model_validator

from spyrl_server.config import GameConfig, Section
from spyrl_server.errors import UserError, explain
from spyrl_server.files import merged, named_or_path, read_yaml
from spyrl_server.game.types import MARKER, Role
from spyrl_server.quality.overlap import ScoreName

_JINJA = ImmutableSandboxedEnvironment(
    undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


class Task(Section):
    """A prompt is `opening`, the document between `tag`s, and then one of the four templates."""

    name: str
    opening: str = ""
    tag: str = "document"
    degradation: Literal["span", "tail", "blank"] = "span"
    game: GameConfig = GameConfig()
    plain: str
    """The task with no game in it: what the trained model is used with."""
    perform: str
    vote: str
    match: str
    score: ScoreName = "overlap"
    """Of held-out outputs, where there is no judge."""
    rubric: Annotated[tuple[str, ...], Field(min_length=1)] = (
        "It does all that the task asks.",
        "It is true to its source.",
        "It is clear and well organized.",
    )

    def rules(self) -> dict[str, object]:
        """All but the defaults, which a run's config has already absorbed."""
        return self.model_dump(mode="json", exclude={"game"})

    def before_document(self) -> str:
        return f"{self.opening.strip()}\n\n<{self.tag}>\n".lstrip()

    def enclosable(self, document: str) -> str:
        """The document, unable to close its own tag."""
        return re.sub(rf"</(?=\s*{re.escape(self.tag)})", r"<\\/", document, flags=re.IGNORECASE)

    def after_document(self, instruction: str) -> str:
        return f"\n</{self.tag}>\n\n{instruction}"

    def plain_message(self, document: str, *, think: bool = False) -> str:
        """The plain prompt as a chat message, for a model whose tokenizer we do not hold."""
        ending = self.after_document(self.plain_text(think=think))
        return self.before_document() + self.enclosable(document) + ending

    def plain_text(self, *, think: bool) -> str:
        return _render(self.plain, think=think)

    def perform_text(self, role: Role, *, players: int, think: bool, earlier: list[str]) -> str:
        return _render(
            self.perform, spy=role is Role.SPY, players=players, think=think, earlier=earlier
        )

    def vote_text(self, outputs: list[str], seat: int | None) -> str:
        """`seat` is the voter's own, where it votes from its own view."""
        return _render(self.vote, players=len(outputs), outputs=outputs, seat=seat)

    def match_text(self, output: str) -> str:
        return _render(self.match, output=output)

    @model_validator(mode="after")
    def _templates_render(self) -> Self:
        sample = "a sample output"
        try:
            for think in (True, False):
                self.plain_text(think=think)
                for role in Role:
                    self.perform_text(role, players=3, think=think, earlier=[sample])
            shown = [self.vote_text([sample] * 3, seat) for seat in (None, 1)]
            shown.append(self.match_text(sample))
        except TemplateError as error:
            raise ValueError(f"a template is broken: {error}") from error
        if not all(sample in text for text in shown):
            raise ValueError("`vote` must show the outputs, and `match` the output")
        return self


def load_task(name: str) -> Task:
    """A shipped task or a file. With `extends`, it gives only what differs from a shipped one."""
    path = named_or_path(name, Path(__file__).parent, "task")
    values = {"name": path.stem} | read_yaml(path)
    if base := values.pop("extends", None):
        values = merged(read_yaml(named_or_path(str(base), Path(__file__).parent, "task")), values)
    try:
        return Task.model_validate(values)
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error)}") from error


def _render(template: str, **fields: object) -> str:
    return _compiled(template).render(marker=MARKER, **fields).strip()


@cache
def _compiled(template: str) -> Template:
    return _JINJA.from_string(template)
