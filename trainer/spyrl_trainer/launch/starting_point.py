"""Starting from an adapter or an earlier run, of which the new run keeps a merged copy.

vLLM can then serve the start like any model, and it stays when the earlier run is gone.
"""

import sys
from contextlib import redirect_stdout

from filelock import FileLock

from spyrl_server.config.folder import RunFolder
from spyrl_server.config.settings import Settings
from spyrl_server.config.starting_model import ORIGIN_FILE, base_of, with_own_copy
from spyrl_server.errors import UserError
from spyrl_server.files import remove
from spyrl_server.progress import log
from spyrl_server.sampling.tokenizer import ChatTokenizer
from spyrl_trainer.checkpoint.model_reference import reference_to, run_of
lazy from spyrl_trainer.checkpoint.export import write_export

_SAMPLE = "The copy is read back, and must give the same logits for this sentence."


def with_starting_point(settings: Settings) -> Settings:
    """The settings, with `model.location` at the copy if the run needs one."""
    model, folder = settings.config.model, RunFolder(settings.config.run.dir)
    if model.location != model.name or not (run_of(model.name) or base_of(model)):
        return settings
    if model.revision:
        raise UserError(f"{model.name} is no hub model: drop model.revision")
    folder.check(settings)
    folder.start.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.path / ".merging.lock"):  # the server and every rank may come at once
        if with_own_copy(model, folder.start).location == model.name:
            log.info("Merging %s into %s, to start from.", model.name, folder.start)
            if (folder.start / ORIGIN_FILE).exists():  # of a start that failed, from another model
                remove(folder.start)
            with redirect_stdout(sys.stderr):  # saving imports DeepSpeed, which logs to stdout
                reference, files = reference_to(model.name), {ORIGIN_FILE: model.name}
                sample = ChatTokenizer(reference.model).text(_SAMPLE)
                write_export(reference, folder.start, files=files, sample=sample)
    return settings.with_model(with_own_copy(model, folder.start))
