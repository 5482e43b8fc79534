"""The spy game's prompts, from a task's `perform`, `vote` and `match` templates."""

from collections.abc import Sequence
from itertools import product

from spyrl_server.config.task import Task
from spyrl_server.episode.lengths import Longest
from spyrl_server.episode.prefixes import Tokens
from spyrl_server.errors import UserError
from spyrl_server.methods.spy.ballots import ABSTAIN, VOTE_CUE
from spyrl_server.methods.spy.degradations import DEGRADATIONS
from spyrl_server.methods.spy.picture_deals import PICTURE_DEGRADATIONS
from spyrl_server.methods.spy.types import Identity, Seat, SpyRole
from spyrl_server.sampling.prompts import Prompter, View


class SpyTemplates:
    """The templates as text."""

    def __init__(self, task: Task) -> None:
        self._task = task

    def check(self, *, pictures: bool) -> None:
        """Raises UserError unless the task has all that the game needs."""
        try:
            self._check(pictures)
        except ValueError as error:
            raise UserError(f"the task {self._task.name}: {error}") from error

    def perform(self, identity: Identity, *, players: int, think: bool, earlier: list[str]) -> str:
        spy = identity is Identity.SPY
        return self._task.render("perform", spy=spy, players=players, think=think, earlier=earlier)

    def vote(self, outputs: list[str], seat: Seat | None) -> str:
        """`seat` is the voter's own, where it votes from its own view."""
        return self._task.render("vote", players=len(outputs), outputs=outputs, seat=seat)

    def match(self, output: str) -> str:
        return self._task.render("match", output=output)

    def _check(self, pictures: bool) -> None:
        task, sample = self._task, "a sample output"
        if missing := [key for key in ("perform", "vote", "match") if getattr(task, key) is None]:
            raise ValueError(f"the spy game needs a template for {' and '.join(missing)}")
        if pictures and task.degradation not in PICTURE_DEGRADATIONS:
            raise ValueError(f"for pictures, degradation must be {', '.join(PICTURE_DEGRADATIONS)}")
        if not (pictures or task.degradation_code or task.degradation in DEGRADATIONS):
            raise ValueError(f"degradation must be {', '.join(DEGRADATIONS)} or file.py:function")
        for think, identity in product((True, False), Identity):
            self.perform(identity, players=3, think=think, earlier=[sample])
        shown = [self.vote([sample] * 3, seat) for seat in (None, 1)]
        if not all(sample in text for text in [*shown, self.match(sample)]):
            raise ValueError("`vote` must show the outputs, and `match` the output")


class SpyPrompts:
    """The templates as token ids, after a view of the document."""

    def __init__(self, prompter: Prompter) -> None:
        self._templates = SpyTemplates(prompter.task)
        self._prompter, self._rules = prompter, prompter.game
        first_tokens = prompter.tokenizer.first_tokens
        self.no_yes = first_tokens(["No", "Yes"])
        self.ballot = first_tokens([*map(str, range(1, self._rules.players + 1)), ABSTAIN])
        """A token for each seat, and then one that abstains."""

    def perform(self, view: View, identity: Identity, earlier: Sequence[str]) -> Tokens:
        players, think = self._rules.players, self._rules.think
        quotes = [self._prompter.quote(output) for output in earlier]
        text = self._templates.perform(identity, players=players, think=think, earlier=quotes)
        return self._prompter.prompt(view, text, think=think)

    def vote(self, view: View, outputs: Sequence[str], seat: Seat | None) -> Tokens:
        text = self._templates.vote([self._clues(output) for output in outputs], seat)
        return self._prompter.prompt(view, text, think=True)

    def match(self, view: View, output: str) -> Tokens:
        text = self._templates.match(self._clues(output))
        return self._prompter.spliced(view, text)

    def longest(self, decoys: int) -> list[Longest]:
        """The spy's copy can differ from its first token on, so it shares nothing with the rest."""
        rules, prompter, quote = self._rules, self._prompter, self._prompter.longest_quote
        whole, empty, clues = prompter.longest_document, prompter.no_document, rules.rounds * quote
        cuts = prompter.task.degradation in ("span", "tail", "blank")  # others may only alter
        masked = max(0, whole - cuts * int(rules.mask * rules.max_document_tokens))
        earlier = (rules.rounds - 1) * rules.players
        earlier += rules.players - 1 if rules.turns == "sequential" else 0
        task = max(len(self.perform(empty, identity, [""] * earlier)) for identity in Identity)
        own, reply = earlier * quote, prompter.longest_reply()
        found = [
            Longest(
                SpyRole.PERFORMER, whole + task, own, reply, (rules.players - 1) * rules.rounds
            ),
            Longest(SpyRole.PERFORMER, masked + task, own, reply, rules.rounds),
        ]
        if rules.ballot == "scored":
            shared = whole + len(self.match(empty, ""))
            return [*found, Longest(SpyRole.DETECTOR, shared, clues, 1, rules.players + decoys)]
        ballot = max(len(self.vote(empty, [""] * rules.players, seat)) for seat in (None, 1))
        ballot += rules.players * clues
        reply = rules.max_vote_tokens + prompter.longest_cue(VOTE_CUE)
        spies = int(rules.voter_sees == "own_view")
        return [
            *found,
            Longest(SpyRole.DETECTOR, whole + ballot, 0, reply, rules.voters - spies),
            *[Longest(SpyRole.DETECTOR, masked + ballot, 0, reply)] * spies,
        ]

    def _clues(self, output: str) -> str:
        """All that one seat has written. Over several rounds it has a line for each."""
        parts = output.split("\n") if self._rules.rounds > 1 else [output]
        return "\n".join(map(self._prompter.quote, parts[: self._rules.rounds]))
