"""What takes a command seconds to import. The tests fork their commands from a process with it."""

import os
from importlib import import_module

# These are read at import, so the command would set them too late.
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")
for name in ("spyrl_trainer.model", "peft", "transformers.models.llama.modeling_llama"):
    import_module(name)
