"""Which method a run plays. No other module outside `spyrl_server.methods` knows of them."""

from spyrl_server.config.folder import RunFolder
from spyrl_server.config.settings import Settings
from spyrl_server.config.user_code import load_function
from spyrl_server.episode.lengths import Longest
from spyrl_server.episode.outline import Outline, read_outline
from spyrl_server.episode.turns import Case
from spyrl_server.errors import UserError, with_place
from spyrl_server.methods.absolute_zero.game import AbsoluteZero
from spyrl_server.methods.r_zero.game import RZero
from spyrl_server.methods.reader.game import ReaderGame
from spyrl_server.methods.rubric import Rubric
from spyrl_server.methods.spice.game import Spice
from spyrl_server.methods.spy.game import SpyGame
from spyrl_server.play.agents import Agents
from spyrl_server.play.method import Method
from spyrl_server.sampling.prompts import Prompter

_SHIPPED: dict[str, type[Method]] = {
    "game": SpyGame,
    "reader": ReaderGame,
    "rubric": Rubric,
    "r-zero": RZero,
    "spice": Spice,
    "absolute-zero": AbsoluteZero,
}


def method_of(settings: Settings) -> Method:
    """The method that `reward.source` names. For a user's own, this runs their file."""
    source = settings.config.reward.source
    kind = load_function(settings.code[source]) if source in settings.code else _SHIPPED.get(source)
    if kind is None:
        raise UserError(f"reward.source must be {', '.join(_SHIPPED)} or file.py:Class")
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise UserError(f"reward.source: {source} must be a subclass of spyrl.Method")
    try:
        method = kind(settings)
        _ = method.outline
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"cannot set up {source}: {with_place(error)}") from error
    if settings.config.data.paths and not method.needs_documents:
        raise UserError(
            f"{method.outline.name} plays on no documents: leave out data.paths. To score it on "
            "problems of your own, name them in data.held_out_paths."
        )
    if settings.config.game.picture_size and not method.plays_on_pictures:
        raise UserError(f"{method.outline.name} is played on texts: use reward.source=game")
    return method


def method_to_read(settings: Settings, folder: RunFolder) -> Method:
    """A run's method for a command that plays no game, and so runs none of the user's code."""
    if settings.config.reward.source in _SHIPPED:
        return method_of(settings)
    if (outline := read_outline(folder.outline)) is None:
        raise UserError(f"{folder.outline} is missing: resume the run to write it anew")
    return _Described(settings, outline)


class _Described(Method):
    """A user's method, as far as the outline in its run's folder tells."""

    def __init__(self, settings: Settings, outline: Outline) -> None:
        super().__init__(settings)
        self.roles, self.phases, self.curves = outline.roles, outline.phases, outline.curves

    async def play(self, case: Case, agents: Agents) -> None:
        raise UserError(f"{self.outline.name} was given from Python: go on with spyrl.run")

    def longest(self, prompter: Prompter) -> list[Longest]:
        return []
