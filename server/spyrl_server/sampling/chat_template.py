"""What a model's chat template puts around one user's message."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Any

from jinja2 import TemplateError

from spyrl_server.errors import UserError, first_line

PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ {'user': 'User: ', 'assistant': 'Assistant: '}.get(message.role, '') }}"
    "{{ message.content }}{{ eos_token if message.role == 'assistant' else '\n\n' }}"
    "{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}"
)
"""For a model that has no template of its own. Its export gets this one."""

_HOLE = "\ue000message\ue000"
_TODAY = date(2026, 1, 1)
"""Some templates state the date. With the real one, a run's prompts would change overnight."""
_NOW = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")


@dataclass(frozen=True)
class Frame:
    """The markup before and after the message."""

    before: str
    after: str
    trims: bool = False
    """Whether the template strips white space from the ends of a message."""


def frame_of(templated: Any, system: str | None, *, think: bool, picture: bool = False) -> Frame:
    """`templated` is a tokenizer, or with `picture` a processor. The picture comes first."""
    own = templated.chat_template
    template = _NOW.sub(
        lambda call: repr(_TODAY.strftime(call[2])),
        own["default"] if isinstance(own, dict) else own,
    )

    def rendered(message: str) -> str:
        texts = {"system": system, "user": message} if system else {"user": message}
        chat: list[dict[str, Any]] = [{"role": r, "content": text} for r, text in texts.items()]
        if picture:
            for each in chat:
                each["content"] = [{"type": "text", "text": each["content"]}]
            chat[-1]["content"].insert(0, {"type": "image"})
        options: dict[str, object] = {"chat_template": template}
        if "enable_thinking" in template:  # a processor warns of one that its template lacks
            options["enable_thinking"] = think
        try:
            return str(
                templated.apply_chat_template(
                    chat, add_generation_prompt=True, tokenize=False, **options
                )
            )
        except TemplateError as error:
            raise UserError(
                f"the model's chat template refuses the task's prompt ({first_line(error)})"
                + (": move the task's `system` into its `opening`" if system else "")
            ) from error

    before, hole, after = (whole := rendered(_HOLE)).partition(_HOLE)
    if not hole or (system and system.strip() not in before):
        raise UserError("the model's chat template leaves out the message or the system prompt")
    return Frame(before, after, trims=rendered(f" {_HOLE} ") == whole)
