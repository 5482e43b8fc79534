"""Tasks: the prompts, the degradation and the default lengths, each in one YAML file."""

import re
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, ValidationError, model_validator

from spyrl_server.config.schema import GameConfig, Section, Share
from spyrl_server.config.templates import Row, compiled, row_fields_in
from spyrl_server.config.typed_yaml import read_yaml
from spyrl_server.config.user_code import (
    SHIPPED_TASKS,
    Code,
    note_origin,
    note_own,
    read_code,
)
from spyrl_server.errors import UserError, explain
from spyrl_server.files import RUN_FILE, merged, named_or_path

SCORE_NAMES = (
    "quality",
    "open-quality",
    "rouge",
    "accuracy",
    "code",
    "objects",
    "overlap",
    "coverage",
)
MARKER = "[...]"
"""It stands in a masked document where the hidden text was. Every template gets it."""

_MAY_NAME_CODE = ("degradation", "score")
"""The keys that can name `file.py:function` instead. `KEY_code` then holds the file's text."""

_ABOUT_A_DOCUMENT = ("plain", "perform", "vote", "match", "solve")
"""The templates that follow a document, and so may show its row. A reader must recover it all."""


class FoulRules(Section):
    """Which outputs rank below every fair one, whatever the game would pay for them."""

    copying: Share | None = None
    """The largest share of an output's four-word phrases that may stand in its document."""
    unfinished: bool = False
    """Whether an output must end as a sentence, a code block or a box does."""
    word_list: bool = False
    """Whether an output must have the short, common words that join its document's sentences."""
    ran_out: bool = True
    empty: bool = True
    game_talk: bool = True


class Task(Section):
    """A prompt is `opening`, the document between `tag`s, and then one of the templates."""

    name: str
    system: str | None = None
    """The system prompt of every role. With none, the chat template may put in its own."""
    opening: str = ""
    tag: str | None = "document"
    """The tag around the document. With none, a blank line ends the document."""
    degradation: str = "span"
    degradation_code: str | None = None
    """The text of the file that `degradation` names, so that a run holds its own copy."""
    game: GameConfig = GameConfig()
    plain: str
    """The task with no game in it: what the trained model is used with."""
    perform: str | None = None
    vote: str | None = None
    match: str | None = None
    read: str = "A summary:\n{{ output }}\n\nList the key words of the text that it summarizes."
    """What a reader is asked, who sees one output and not its document."""
    templates: dict[str, str] = Field(default_factory=dict)
    """Further prompts by name, for a method that asks for them."""
    fouls: FoulRules = FoulRules()
    passages: bool = True
    """Whether a part from the middle of a long document can be played as if it were one."""
    field_bytes: PositiveInt = 1024
    """The most that one of a row's fields may hold, if a template shows it."""
    solve: str | None = None
    """What is asked of a held-out row that has an answer, where `plain` asks for something else."""
    score: str = "quality"
    """How held-out outputs are scored with no references: in SCORE_NAMES, or `file.py:function`."""
    score_code: str | None = None
    """The text of the file that `score` names."""
    rubric: Annotated[tuple[str, ...], Field(min_length=1)] = (
        "It does all that the task asks.",
        "It is true to its source.",
        "It is clear and well organized.",
    )

    _row: Row | None = None

    def rules(self) -> dict[str, object]:
        """The task without its `game` defaults, which a run's config has already absorbed."""
        return self.model_dump(mode="json", exclude={"game"})

    def code(self) -> list[Code]:
        """All of the user's Python that the task holds."""
        pairs = ((getattr(self, key), getattr(self, f"{key}_code")) for key in _MAY_NAME_CODE)
        return [Code(name, source) for name, source in pairs if source is not None]

    @property
    def invents(self) -> bool:
        """Whether an output should go beyond its document, as a story does."""
        return self.score in ("open-quality", "coverage")

    def row_fields(self, *, playing: bool = True) -> list[str]:
        """The fields of a row that the templates show. Only `plain` counts when nobody plays."""
        templates = (
            getattr(self, key) or "" for key in _ABOUT_A_DOCUMENT if playing or key == "plain"
        )
        return sorted({name for each in templates for name in row_fields_in(each)})

    @property
    def row(self) -> Row:
        """What the templates get as `row`. With no document in hand, each field names itself."""
        if self._row is None:
            return {name: f"YOUR {name.upper()}" for name in self.row_fields()}
        return self._row

    def blank_row(self) -> Row:
        """The row of a pasted text, which has no other fields."""
        return dict.fromkeys(self.row_fields(), "")

    def about(self, row: Row) -> Self:
        """The task for one document, with that document's row in its templates."""
        if not (row or self._row):
            return self
        task = self.model_copy()
        task._row = row
        return task

    def asking(self, instruction: str, tag: str = "problem") -> Self:
        """The task that puts a problem, and this instruction, in place of the plain prompt."""
        return self.model_copy(update={"opening": "", "tag": tag, "plain": instruction})

    def before_document(self) -> str:
        return f"{self.opening.strip()}\n\n".lstrip() + (f"<{self.tag}>\n" if self.tag else "")

    def enclosable(self, document: str) -> str:
        """The document, unable to pass for its own end."""
        if not self.tag:
            return "\n".join(filter(str.strip, document.splitlines()))
        return re.sub(rf"</(?=\s*{re.escape(self.tag)})", r"<\\/", document, flags=re.IGNORECASE)

    def after_document(self, instruction: str) -> str:
        return (f"\n</{self.tag}>" if self.tag else "") + f"\n\n{instruction}"

    def plain_message(self, document: str, *, think: bool = False) -> str:
        """The plain prompt as a chat message, for a model whose tokenizer we do not hold."""
        ending = self.after_document(self.plain_text(think=think))
        return self.before_document() + self.enclosable(document) + ending

    def plain_text(self, *, think: bool) -> str:
        return self.render("plain", think=think)

    @model_validator(mode="after")
    def _templates_render(self) -> Self:
        """A method checks the templates that only it uses."""
        if "an output" not in self.render("read", output="an output"):
            raise ValueError("`read` must show the output")
        for think in (True, False):
            self.plain_text(think=think)
            if self.solve:
                self.render("solve", think=think)
        return self

    @model_validator(mode="after")
    def _functions_are_known(self) -> Self:
        if self.score_code is None and self.score not in SCORE_NAMES:
            raise ValueError(f"score must be {', '.join(SCORE_NAMES)} or file.py:function")
        for key in _MAY_NAME_CODE:
            if getattr(self, f"{key}_code") is not None and ":" not in getattr(self, key):
                raise ValueError(f"{key}_code needs `{key}: file.py:function`")
        return self

    def render(self, key: str, **fields: object) -> str:
        """Fill in one of the templates. Raises ValueError if it is broken."""
        template = self.templates.get(key) or getattr(self, key)
        if key in _ABOUT_A_DOCUMENT:
            fields["row"] = SimpleNamespace(**self.row if row_fields_in(template) else {})
        try:
            return compiled(template).render(marker=MARKER, **fields).strip()
        except Exception as error:  # an expression can raise anything
            given = ", ".join(["marker", *fields])
            raise ValueError(f"`{key}` is broken: {error} (it gets {given})") from error


def load_task(name: str, score: str | None = None, *, own_score: bool = False) -> Task:
    """A shipped task or a file. With `extends`, it gives only what differs from a shipped one.

    `score` replaces the task's. If it names a file, that is looked for in the working directory,
    and `own_score` says whether it was the user who named it.
    """
    path = named_or_path(name, SHIPPED_TASKS, "task")
    own = not is_in_a_run(path)
    values = {"name": path.stem} | _read(path, own=own)
    if base := values.pop("extends", None):
        inherited = _read(named_or_path(str(base), SHIPPED_TASKS, "task"), own=own)
        for key in values.keys() & _MAY_NAME_CODE:
            inherited.pop(f"{key}_code", None)
        values = merged(inherited, values)
    if score and score != values.get("score"):
        values.pop("score_code", None)
        values |= _with_code({"score": score}, Path("eval.score"), own=own_score)
    try:
        task = Task.model_validate(values)
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error)}") from error
    for code in task.code():
        note_origin(code, path)
    return task


def _read(path: Path, *, own: bool) -> dict[str, Any]:
    return _with_code(read_yaml(path), path, own=own)


def _with_code(values: dict[str, Any], path: Path, *, own: bool) -> dict[str, Any]:
    """The values, with the text of each .py file that they name. It is looked for beside `path`."""
    for key in _MAY_NAME_CODE:
        file = str(values.get(key)).rpartition(":")[0]
        if file and f"{key}_code" not in values:
            try:
                code = read_code(str(values[key]), path.parent)
            except (OSError, ValueError) as error:
                raise UserError(f"{path}: cannot read its {key}: {error}") from error
            values[f"{key}_code"] = code.source
            if own and not is_in_a_run(path):
                note_own(code)
    return values


def is_in_a_run(path: Path) -> bool:
    """Anybody may have put a file there, so naming the run says nothing of whose it is."""
    return any((place.parent / RUN_FILE).is_file() for place in (path, path.resolve()))
