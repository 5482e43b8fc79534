"""The `spyrl` command. It parses, calls the Python API, and prints.

Its imports are lazy, so that `--help` is instant.
"""

import errno
import json
import logging
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import spyrl
lazy from spyrl_server.config.settings import load_settings
lazy from spyrl_server.errors import StoppedError, UserError, first_cause
lazy from spyrl_server.progress import log
lazy from spyrl_server.urls import struck_out
lazy from spyrl_trainer.cli import starting
lazy from spyrl_trainer.cli.comparisons import print_comparison
lazy from spyrl_trainer.cli.findings import print_findings
lazy from spyrl_trainer.cli.inspection import inspect_and_print
lazy from spyrl_trainer.cli.reports import is_stdout, write_report
lazy from spyrl_trainer.cli.scoreboard import print_result
lazy from spyrl_trainer.cli.signals import interrupt_on_signals
lazy from spyrl_trainer.cli.stack import migrate, supervise_trainer, telling_the_trainer
lazy from spyrl_trainer.cli.training import train_and_print
lazy from spyrl_trainer.cli.trusting import ask_to_trust
lazy from spyrl_trainer.launch import programs, serving
lazy from spyrl_trainer.launch.reading import operator_link

MISTAKE, STOPPED = 2, 3
"""Exit statuses: after a user's mistake, and when the run has stopped itself."""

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
        help="A YAML file, a run's folder, or a shipped config such as demo or reader.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Such as game.players=4.", show_default=False),
]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Write a commented config, task and degradation to start from."""
    starting.init(folder)


@app.command()
def inspect(config: ConfigName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Read the documents, and print counts, rejections and one game's prompts."""
    inspect_and_print(load_settings(config, overrides or []), as_json=as_json)


@app.command()
def run(config: ConfigName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Play and train on this machine. The same command resumes."""
    train_and_print(spyrl.run, config, overrides or [], as_json=as_json)


@app.command()
def serve(config: ConfigName, overrides: Overrides = None) -> None:
    """Run the game server by itself."""
    _serve(config, overrides or [])


@app.command()
def train(config: ConfigName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Run the trainer by itself, against a game server. DeepSpeed's launcher can start it."""
    train_and_print(programs.train, config, overrides or [], as_json=as_json)


@app.command()
def probe(
    config: ConfigName,
    overrides: Overrides = None,
    games: Annotated[int, typer.Option(min=1, help="How many games to play at each mask.")] = 100,
    mask: Annotated[
        list[float] | None, typer.Option(min=0, max=1, help="Try this one too. Can be repeated.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Play without training, and say whether this game is worth training on."""
    findings = spyrl.probe(config, overrides or [], games=games, masks=mask or [])
    if as_json:
        print(findings.model_dump_json())
    else:
        print_findings(findings)


def _option(text: str, **options: Any) -> Any:
    return typer.Option(help=text, show_default=False, **options)


MODELS = "A hub name, a folder, RUN, RUN@last, RUN@STEP, or URL#NAME."
TaskName = Annotated[str | None, _option("Whose plain prompt to use. By default, the run's own.")]
FieldName = Annotated[str | None, _option("The field that holds the input.")]
Limit = Annotated[int | None, _option("Take only the first rows.", min=1)]
MaxTokens = Annotated[int | None, _option("The most tokens that an output may have.", min=1)]
Temperature = Annotated[float, _option("The default, 0, is greedy.", min=0, max=2)]
CacheFolder = Annotated[Path | None, _option("By default SPYRL_CACHE, or else ~/.cache/spyrl.")]
Resume = Annotated[
    bool,
    typer.Option("--resume", help="Keep what URLs answered in the last try: none has changed."),
]


@app.command("eval")
def evaluate(
    benchmark: Literal["quality", "rouge", "math", "choice", "code", "judge"],
    data: Annotated[str, _option("The benchmark's file, or hf:OWNER/NAME:CONFIG:SPLIT.")],
    model: Annotated[str | None, _option(MODELS)] = None,
    outputs: Annotated[
        str | None, _option("JSON Lines with `output`, in the data's order.")
    ] = None,
    against: Annotated[str | None, _option("A model to compare with.")] = None,
    against_outputs: Annotated[str | None, _option("Outputs to compare with.")] = None,
    judge_url: Annotated[str | None, _option("An OpenAI-compatible server.")] = None,
    judge_model: Annotated[str | None, _option("Needed if it serves several.")] = None,
    task: TaskName = None,
    field: FieldName = None,
    limit: Limit = None,
    max_tokens: MaxTokens = None,
    temperature: Temperature = 0.0,
    cache: CacheFolder = None,
    resume: Resume = False,
    as_json: AsJson = False,
) -> None:
    """Score a model, or a file of outputs, on a benchmark."""
    result = spyrl.evaluate(
        benchmark,
        data,
        model=model,
        outputs=outputs,
        against=against,
        against_outputs=against_outputs,
        judge_url=judge_url,
        judge_model=judge_model,
        task=task,
        field=field,
        limit=limit,
        max_tokens=max_tokens,
        temperature=temperature,
        cache=cache,
        resume=resume,
    )
    if as_json:
        print(result.model_dump_json())
    else:
        print_result(result)


@app.command()
def generate(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=MODELS)],
    data: Annotated[str, _option("A file, folder or glob of documents, or hf:OWNER/NAME.")],
    task: TaskName = None,
    field: FieldName = None,
    limit: Limit = None,
    max_tokens: MaxTokens = None,
    temperature: Temperature = 0.0,
    cache: CacheFolder = None,
    resume: Resume = False,
    _as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Apply a model to new documents, and print its outputs as JSON Lines."""
    for each in spyrl.generate(
        model,
        data,
        task=task,
        field=field,
        limit=limit,
        max_tokens=max_tokens,
        temperature=temperature,
        cache=cache,
        resume=resume,
    ):
        print(json.dumps(each.model_dump(exclude_unset=True)))


@app.command()
def report(
    run: RunName,
    overrides: Overrides = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="RUN/report.html")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a run's curves, scores, audits and examples as one HTML file, and print its path."""
    path = write_report(spyrl.open(run, overrides or []), output)
    if not is_stdout(path):
        print(json.dumps({"path": str(path)}) if as_json else path)


@app.command()
def compare(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Runs' folders, the baseline first.")
    ],
    checkpoint: Annotated[Literal["best", "last"], typer.Option(help="Of each run.")] = "best",
    html: Annotated[Path | None, _option("Write the table and the curves to this file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Set runs side by side on the same held-out work, with their seeds pooled."""
    comparison = spyrl.compare(runs, checkpoint=checkpoint, html=html)
    if as_json:
        print(comparison.model_dump_json())
    else:
        print_comparison(comparison)


@app.command()
def export(
    run: RunName,
    target: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    overrides: Overrides = None,
    checkpoint: Annotated[str, typer.Option(help="best, last, or a step.")] = "best",
    role: Annotated[
        str | None, _option("Whose weights to write. By default, the writer's.")
    ] = None,
    detector: Annotated[
        bool, typer.Option("--detector", help="The same as --role detector.")
    ] = False,
    adapter: Annotated[bool, typer.Option("--adapter", help="Just the LoRA adapter.")] = False,
    dtype: Annotated[
        Literal["float32", "bfloat16"], typer.Option(help="bf16 rounds small updates away.")
    ] = "float32",
    push_to_hub: Annotated[
        str | None, _option("Send it to this repository on the hub too. A new one is private.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a checkpoint as a Hugging Face model folder, and check it."""
    role = "detector" if detector else role
    done = spyrl.export(
        run,
        target,
        overrides or [],
        checkpoint=checkpoint,
        role=role,
        adapter=adapter,
        dtype=dtype,
        push_to_hub=push_to_hub,
    )
    if as_json:
        print(done.model_dump_json(exclude={"serve"}, ensure_ascii=True))
    else:
        error = done.logit_error
        print(f"Step {done.step} is in {target}. Read back, its logits are within {error:.1e}.")
        print(f"Its README.md has the prompt to use. To serve it: {done.serve}")
        if done.repository:
            print(f"It is on the hub as {done.repository}.")


@app.command()
def games(
    run: RunName,
    overrides: Overrides = None,
    _as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Print a run's finished games as JSON Lines."""
    for game in spyrl.open(run, overrides or []).games():
        sys.stdout.buffer.write(game.model_dump_json(ensure_ascii=True).encode() + b"\n")


@app.command()
def link(run: RunName, overrides: Overrides = None) -> None:
    """Print the operator's link to a run's server, token included."""
    print(operator_link(run, overrides or []))


@app.command()
def trust(
    name: Annotated[str, typer.Argument(metavar="RUN", help="A run's folder, or a task file.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Show the Python that came with a run or a task file, and allow it to run."""
    ask_to_trust(name, agreed=yes)


@app.command()
def vllm_config(
    config: ConfigName,
    overrides: Overrides = None,
    gpus: Annotated[int, typer.Option(min=1, help="How many GPUs vLLM has.")] = 1,
) -> None:
    """Print the options that vLLM needs for a run, as a file for `vllm serve --config`."""
    method, _ = programs.begin(load_settings(config, overrides or []))
    print(serving.vllm_config(method, gpus), end="")


services = typer.Typer(rich_markup_mode=None)
app.add_typer(services, name="stack", hidden=True, help="The services of docker-compose.yml.")


@services.command("migrate")
def stack_migrate(vllm_file: Path) -> None:
    migrate(*_stack_settings(), vllm_file)


@services.command("server")
def stack_server() -> None:
    def serve() -> None:
        with telling_the_trainer(*_stack_settings()):
            _serve(*_stack_settings(), show_token=False)  # Docker keeps what is printed

    _status_of(serve)  # a restart would not mend a mistake


@services.command("trainer")
def stack_trainer() -> None:
    raise typer.Exit(supervise_trainer(*_stack_settings()))


def main() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    sys.exit(_status_of(app))


@app.callback()
def _before_a_command() -> None:
    logging.getLogger().addHandler(_IntoOurLog())


class _IntoOurLog(logging.Handler):
    """Libraries' warnings go where ours do: to the console, and to a run's log."""

    def emit(self, record: logging.LogRecord) -> None:
        log.handle(record)


def _serve(config: str, overrides: list[str], *, show_token: bool = True) -> None:
    interrupt_on_signals()
    programs.serve(config, overrides, show_token=show_token)


def _stack_settings() -> tuple[str, list[str]]:
    config, *overrides = shlex.split(os.environ["SPYRL_STACK"])
    return config, overrides


def _status_of(command: Callable[[], object]) -> int:
    """An error that is no bug gets one line, and no traceback."""
    try:
        command()
    except Exception as error:
        cause = first_cause(error)
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
            cause = StoppedError(
                f"the disk is full ({cause}): make room, and run the command again"
            )
        if not isinstance(cause, UserError | StoppedError):
            raise
        word, status = ("Error", MISTAKE) if isinstance(cause, UserError) else ("Stopped", STOPPED)
        print(struck_out(f"{word}: {cause}"), file=sys.stderr)
        return status
    return 0
