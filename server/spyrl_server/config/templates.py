"""A task's Jinja templates, and the fields of a document's row that they show."""

from collections.abc import Mapping
from functools import cache

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

type Row = Mapping[str, str]
"""The fields beside a document's text that its task shows, such as a title or a question."""

_JINJA = ImmutableSandboxedEnvironment(
    undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


@cache
def compiled(template: str) -> Template:
    return _JINJA.from_string(template)


@cache
def row_fields_in(template: str) -> tuple[str, ...]:
    """The names that a template asks for as `row.title` or `row["the title"]`."""
    try:
        tree = _JINJA.parse(template)
    except TemplateSyntaxError:
        return ()  # rendering it says what is wrong
    row = nodes.Name("row", "load")
    dotted = [each.attr for each in tree.find_all(nodes.Getattr) if each.node == row]
    keys = [each.arg for each in tree.find_all(nodes.Getitem) if each.node == row]
    return (*dotted, *(str(key.value) for key in keys if isinstance(key, nodes.Const)))
