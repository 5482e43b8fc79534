"""The options of a chat request, of which each OpenAI-compatible server takes only some.

No list of models stays true for long, so a server's own refusals decide what it is sent.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

type Forms = Mapping[str, int]
"""For each option in a request, which of its spellings was sent."""

_NAMED_BY = {
    "template": "chat_template_kwargs|enable_thinking",
    "effort": "reasoning|think",
    "seed": r"\bseed\b",
    "limit": "max_tokens|max_completion_tokens",
    "temperature": "temperature",
}
"""The words by which a refusal names each option. Those that matter least are given up first."""


@dataclass(frozen=True)
class Decoding:
    """How a reply should be written. None leaves a choice to the server."""

    max_tokens: int | None = None
    temperature: float | None = None
    seed: int | None = None
    think: bool | None = None

    def spellings(self) -> dict[str, list[dict[str, object]]]:
        """For each option that is set, the ways to ask for it, with the best first."""
        options: dict[str, list[dict[str, object]]] = {}
        if self.max_tokens is not None:
            keys = ("max_tokens", "max_completion_tokens")
            options["limit"] = [{key: self.max_tokens} for key in keys]
        if self.temperature is not None:
            options["temperature"] = [{"temperature": self.temperature}]
        if self.seed is not None:
            options["seed"] = [{"seed": self.seed}]
        if self.think is not None:
            options["template"] = [{"chat_template_kwargs": {"enable_thinking": self.think}}]
        if self.think is False:
            options["effort"] = [{"reasoning_effort": each} for each in ("none", "minimal", "low")]
        return options


class Dialect:
    """What one server has shown about the options that it takes."""

    def __init__(self) -> None:
        self._refused: dict[str, int] = {}
        self._accepted: set[str] = set()

    def request(self, decoding: Decoding) -> tuple[dict[str, object], Forms]:
        """The fields to send, and the forms to pass to `accept` or `refuse` afterwards."""
        fields: dict[str, object] = {}
        forms = {}
        for name, spellings in decoding.spellings().items():
            if (form := self._refused.get(name, 0)) < len(spellings):
                fields |= spellings[form]
                forms[name] = form
        return fields, forms

    def accept(self, forms: Forms) -> None:
        """Keep these options for good, even if a later refusal happens to quote their names."""
        self._accepted.update(forms)

    def refuse(self, forms: Forms, reason: str) -> bool:
        """Give up the option that a refusal names, and say whether it named one."""
        for name, pattern in _NAMED_BY.items():
            if name not in forms or not re.search(pattern, reason, re.IGNORECASE):
                continue
            if forms[name] < self._refused.get(name, 0):  # Another call has met this refusal.
                return True
            if name not in self._accepted:
                self._refused[name] = forms[name] + 1
                return True
        return False
