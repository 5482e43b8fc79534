"""The `spyrl` command. Each command imports what it needs, so that `--help` is instant."""

import os
import sys
from typing import Annotated

import typer

app = typer.Typer(
    help="Make a language model better at open-ended work, by having it play a spy game.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigName = Annotated[
    str,
    typer.Argument(
        metavar="CONFIG",
        help="A YAML file, a run's folder, or one of demo, summarization, writing and math.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Such as game.players=4.", show_default=False),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


@app.command()
def run(config: ConfigName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Play and train on this machine. The same command resumes."""
    from spyrl_trainer.cli import programs

    programs.run(config, overrides or [], as_json=as_json)


@app.command()
def serve(config: ConfigName, overrides: Overrides = None) -> None:
    """Run the game server by itself."""
    from spyrl_trainer.cli import programs

    programs.serve(config, overrides or [])


@app.command()
def games(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's folder.")],
    _as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Print a run's finished games as JSON Lines."""
    from spyrl_trainer.cli.reading import print_games

    print_games(run)


def main() -> None:
    """Exit with 2 after a user's mistake, and with 3 when the run has stopped itself."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    # On a CPU, torch keeps a kernel for each of 1,024 matrix shapes. Few of ours ever recur, and
    # the kept ones pin gigabytes of freed memory.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        app()
    except Exception as error:
        from spyrl_server.errors import StoppedError, UserError

        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if not isinstance(cause, UserError | StoppedError):
            raise
        print(f"{'Error' if isinstance(cause, UserError) else 'Stopped'}: {cause}", file=sys.stderr)
        sys.exit(2 if isinstance(cause, UserError) else 3)
