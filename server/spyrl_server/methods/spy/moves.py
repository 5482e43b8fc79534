"""The model's moves in one spy game: what its seats write, and how its voters vote."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from spyrl_server.episode.actions import Action, Selection
from spyrl_server.episode.prefixes import Tokens
from spyrl_server.episode.turns import Turn
from spyrl_server.methods.spy.ballots import VOTE_CUE, read_vote, scored_logprobs
from spyrl_server.methods.spy.deal import writing_order
from spyrl_server.methods.spy.prompts import SpyPrompts
from spyrl_server.methods.spy.rounds import joined
from spyrl_server.methods.spy.types import Deal, Seat, SpyRole, Vote
from spyrl_server.randomness import draw
from spyrl_server.sampling.prompts import View
from spyrl_server.sampling.turn_sampler import TurnSampler


@dataclass(frozen=True)
class CastVote:
    """A vote, and the actions that made it."""

    vote: Vote
    actions: tuple[Action, ...]
    suspicion: Sequence[float] = ()
    """Under the scored ballot, the log-probability with which each seat could have been named."""


class ModelMoves:
    """Samples the model's outputs and votes for one game."""

    def __init__(self, prompts: SpyPrompts, sampler: TurnSampler) -> None:
        self._prompts, self._sampler = prompts, sampler
        self._prompter, self._rules = sampler.prompter, sampler.prompter.game

    async def perform(
        self, deal: Deal, seats: Sequence[Seat], earlier: Sequence[str] = ()
    ) -> dict[Seat, Turn]:
        """These seats write at the same time, having read the `earlier` outputs."""
        views = {seat: await self._sampler.document(deal.view(seat)) for seat in seats}
        done = len(earlier) // deal.players * deal.players  # each round's turns get other seeds
        prompts = {done + s: self._prompts.perform(views[s], deal.role(s), earlier) for s in seats}
        written = await self._sampler.write(SpyRole.PERFORMER, prompts, think=self._rules.think)
        return {number - done: turn for number, turn in written.items()}

    async def perform_all(self, deal: Deal) -> list[Turn]:
        """Every seat writes in its turn, in each round. A seat's rounds come back as one turn."""
        written: list[Turn] = []
        order = writing_order(deal, sequential=self._rules.turns == "sequential")
        for seats in order * self._rules.rounds:
            written += (await self.perform(deal, seats, [each.text for each in written])).values()
        return [joined(written[first :: deal.players]) for first in range(deal.players)]

    async def vote(
        self, deal: Deal, outputs: Sequence[str], voters: Sequence[int]
    ) -> dict[int, CastVote]:
        own_view = self._rules.voter_sees == "own_view"
        seats = {voter: voter if own_view and voter in deal.seats else None for voter in voters}
        views = {
            voter: await self._sampler.document(deal.view(seat) if seat else deal.document)
            for voter, seat in seats.items()
        }
        if self._rules.ballot == "scored":
            return await self._vote_by_score(views, outputs)
        prompts = {
            seat: await asyncio.to_thread(self._prompts.vote, views[voter], outputs, seat)
            for seat, voter in {seat: voter for voter, seat in seats.items()}.items()
        }
        return await self._vote_by_reasoning({voter: prompts[seats[voter]] for voter in voters})

    async def _vote_by_reasoning(self, prompts: Mapping[int, Tokens]) -> dict[int, CastVote]:
        """A voter whose reply has no readable vote is forced to give one."""
        wanted = {voter: (prompt, self._rules.max_vote_tokens) for voter, prompt in prompts.items()}
        replies = await self._sampler.sample(SpyRole.DETECTOR, "reason", wanted)
        texts = {v: self._prompter.reply_text(r.tokens, think=True) for v, r in replies.items()}
        read = {voter: read_vote(text, self._rules.players) for voter, text in texts.items()}
        cast = {voter: CastVote(vote, (replies[voter],)) for voter, vote in read.items() if vote}
        cued = {
            voter: self._prompter.cued(reply.sequence, texts[voter], VOTE_CUE)
            for voter, reply in replies.items()
            if voter not in cast
        }
        ballot = self._prompts.ballot
        forced = await self._sampler.draw_tokens(SpyRole.DETECTOR, "vote", cued, ballot)
        for voter, (token, _) in forced.items():
            seat = ballot.index(token.tokens[0]) + 1
            vote = Vote(seat if seat <= self._rules.players else None, texts[voter].strip(), True)
            cast[voter] = CastVote(vote, (replies[voter], token))
        return dict(sorted(cast.items()))

    async def _vote_by_score(
        self, views: Mapping[int, View], outputs: Sequence[str]
    ) -> dict[int, CastVote]:
        """The detector reads one output at a time, and every vote is a draw from its scores."""
        no_yes = self._prompts.no_yes
        panels = {
            view: tuple(self._prompts.match(view, output) for output in outputs)
            for view in dict.fromkeys(views.values())
        }
        prompts = [prompt for panel in panels.values() for prompt in panel]
        odds = await self._sampler.odds(SpyRole.DETECTOR, prompts, no_yes, 1.0)
        scores = {
            prompt: no - yes for prompt, (no, yes) in zip(prompts, odds.logprobs, strict=True)
        }
        cast = {}
        for voter, view in views.items():
            panel = panels[view]
            logprobs = scored_logprobs([scores[p] for p in panel], self._rules.temperature)
            index = draw(logprobs, self._sampler.random("vote", voter))
            end = len(self._prompter.opened(view))
            selection = Selection(panel, end, no_yes, index + 1, (logprobs[index],), odds.version)
            cast[voter] = CastVote(Vote(index + 1), (selection,), logprobs)
        return cast
