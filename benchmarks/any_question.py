"""R-Zero with all of its work, for a model that is too small to write a valid question."""

from spyrl_server.episode.turns import Turn
from spyrl_server.methods.r_zero.game import RZero
from spyrl_server.methods.reasoning.method import Proposal
from spyrl_server.play.agents import Agents


class AnyQuestion(RZero):
    """Every reply counts as a question of middling difficulty, and every turn has a signal."""

    async def _labelled(self, agents: Agents, turn: Turn) -> Proposal:
        question = agents.sampler.prompter.cut(turn.text.strip() or "?")
        await self._vote(agents, question)
        turn.pay(len(turn.text) / 1000)
        return Proposal(task=question, answer="1", solve_rate=0.5)

    async def _practise(self, agents: Agents, proposal: Proposal) -> None:
        before = len(agents.turns)
        await super()._practise(agents, proposal)
        for turn in agents.turns[before:]:
            turn.pay(len(turn.text) / 1000)
