"""Prompts as token ids. The document comes first, so that a game's prompts share a prefix."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache

from spyrl_server.config.schema import GameConfig
from spyrl_server.config.task import Task
from spyrl_server.config.templates import Row
from spyrl_server.corpus.pictures import BLANK, keys_in, shown_key
from spyrl_server.episode.prefixes import Tokens, common_length
from spyrl_server.errors import UserError
from spyrl_server.sampling.replies import ANSWER_CUE, THINK_OPEN, with_thinking_closed
from spyrl_server.sampling.tokenizer import ChatTokenizer
from spyrl_server.text import quoted

_SLACK = 16
"""Spare tokens for what a marker, quoting and re-encoding can add to a document or an output."""
_SEAM = 128
"""So many of a document's last characters are encoded again with what follows them."""


@dataclass(frozen=True)
class View:
    """A document as one player sees it, encoded once for all the prompts that begin with it."""

    text: str
    """The user's message as far as the end of the document."""
    picture: str | None
    opened: Mapping[str, Tokens] = field(compare=False)
    """The prompt as far as that, for each way in which the chat template begins."""


class Prompter:
    """Builds a task's prompts with a model's tokenizer and chat template."""

    def __init__(self, task: Task, game: GameConfig, tokenizer: ChatTokenizer) -> None:
        self.game, self.tokenizer = game, tokenizer
        self.task = task.about(dict.fromkeys(task.row_fields(), " x" * task.field_bytes))
        """Until `about` gives it a row, it has the longest one, by which prompts are measured."""
        self.slots = tokenizer.picture_slots(game.picture_size) if game.picture_size else None
        self._frames = {
            think: tokenizer.frame(task.system, think=think, picture=bool(self.slots))
            for think in (True, False)
        }
        self.no_document = self._view("", BLANK if self.slots else None)
        """An empty one. Add `longest_document` to a prompt with it, to measure the longest."""
        self.longest_document = 0 if self.slots else game.max_document_tokens + _SLACK
        self.longest_quote = game.max_output_tokens * 5 // 4 + _SLACK
        self.quote = lru_cache(maxsize=1024)(self._quoted)
        """Gives an output as another's prompt shows it: quoted, and of bounded length."""

    def about(self, row: Row) -> Prompter:
        """The prompter for one document, with that document's row in its prompts."""
        if (task := self.task.about(row)) is self.task:
            return self
        prompter = copy(self)
        prompter.task = task
        return prompter

    def cut(self, document: str) -> str:
        if not self.slots:
            return self.tokenizer.cut(document, self.game.max_document_tokens)
        if not keys_in(document):
            raise UserError("this task is played on pictures, and that is a text")
        return document

    def document(self, text: str) -> View:
        """A document, to pass to the methods below."""
        if self.slots:
            return self._view("", shown_key(text))
        view = self._view(text := self.task.enclosable(text), None)
        if len(self.opened(view)) - len(self.opened(self.no_document)) > self.longest_document:
            return self._view(self.tokenizer.cut(text, self.longest_document - _SLACK // 2), None)
        return view

    def plain(self, document: View) -> Tokens:
        """The task with no game in it, as the trained model is used."""
        text = self.task.plain_text(think=self.game.think)
        return self.prompt(document, text, think=self.game.think)

    def prompt(self, document: View | None, instruction: str, *, think: bool) -> Tokens:
        """One user's message, in the tokens that the chat template gives for the whole of it."""
        frame, framed = self._frames[think], self.tokenizer.framed
        if document is None:
            frame = (
                self.tokenizer.frame(self.task.system, think=think, picture=False)
                if self.slots
                else frame
            )
            return framed(frame.before, instruction, frame.after)
        if document.picture:
            return self.spliced(document, instruction, think=think)
        opened, rest = self.opened(document, think=think), self.task.after_document(instruction)
        if len(document.text) > _SEAM:
            seam = document.text[-_SEAM:]
            alone, joined = framed("", seam, ""), framed("", seam + rest, frame.after)
            kept = common_length(alone, joined)
            if kept > 1 and opened[kept - len(alone) - 1 :] == alone[kept - 1 :]:
                return opened[: len(opened) - len(alone) + kept] + joined[kept:]
        return framed(frame.before, document.text + rest, frame.after)

    def spliced(self, document: View, instruction: str, *, think: bool = False) -> Tokens:
        """A prompt in which no token spans the document's end, so what follows can be swapped."""
        rest = instruction if document.picture else self.task.after_document(instruction)
        ending = self.tokenizer.framed("", rest, self._frames[think].after)
        return self.opened(document, think=think) + ending

    def opened(self, document: View, *, think: bool = False) -> Tokens:
        """A prompt as far as the end of its document."""
        return document.opened[self._frames[think].before]

    def reply_text(self, tokens: Tokens, *, think: bool) -> str:
        """A reply as text, led by the think tag if the chat template has opened one."""
        after = self.tokenizer.channels.with_think_tags(self._frames[think].after)
        opened = with_thinking_closed(after, "")
        return (THINK_OPEN if opened else "") + self.tokenizer.decode(tokens)

    def cued(self, sequence: Tokens, text: str, cue: str) -> Tokens:
        """A prompt that goes on from a reply, whose text is `text`, with a cue of ours."""
        ended = sequence[-1] in self.tokenizer.end_tokens
        so_far = sequence[:-1] if ended else sequence
        return so_far + self.cue(with_thinking_closed(text, cue))

    def cue(self, text: str) -> Tokens:
        """Our own words, as they go on from a reply."""
        return self.tokenizer.following(self.tokenizer.channels.in_own_markup(text))

    def longest_cue(self, cue: str) -> int:
        return len(self.cued((0,), THINK_OPEN, cue))

    def longest_reply(self) -> int:
        """The most tokens that a written reply can have, with its reasoning."""
        thinking = self.game.max_think_tokens + self.longest_cue(ANSWER_CUE)
        return self.game.max_output_tokens + self.game.think * thinking

    def longest_plain(self) -> int:
        """The most tokens that the plain prompt and its reply can come to."""
        return len(self.plain(self.no_document)) + self.longest_document + self.longest_reply()

    def _view(self, document: str, picture: str | None) -> View:
        text, opened = "" if picture else self.task.before_document() + document, {}
        if self._frames[False].trims:
            text = text.lstrip()
        for before in {frame.before for frame in self._frames.values()}:
            opened[before] = self.tokenizer.framed(before, text, "")
            if self.slots and picture:
                opened[before] = self.slots.expanded(opened[before], picture)
        return View(text, picture, opened)

    def _quoted(self, output: str) -> str:
        return self.tokenizer.cut(quoted(output), self.longest_quote)


def check_context(needed: int, context: int, owner: str) -> None:
    """Refuse a game whose longest sequence would not fit in the context that `owner` has."""
    if needed > context:
        raise UserError(
            f"a game can need {needed:,} tokens, but the context of {owner} holds {context:,}: "
            "lower game.max_document_tokens, game.max_output_tokens, game.max_think_tokens "
            "or game.max_vote_tokens"
        )
