"""The tree against the model's own rows, for small random models of today's kinds.

python -m benchmarks.families
"""

import time
from statistics import median
from tempfile import TemporaryDirectory

from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks.shapes import Shape
from spyrl_server.methods.spy.types import SpyRole
from spyrl_trainer.update.learner import Learner

_SIZE = {"vocab_size": 4096, "hidden_size": 256, "intermediate_size": 768, "head_dim": 64}
_SIZE |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
_WINDOWS = {"sliding_window": 128, "layer_types": ["sliding_attention", "full_attention"]}
_KINDS: dict[str, dict[str, object]] = {
    "gemma3_text": {**_WINDOWS},
    "qwen3_moe": {"num_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 192},
    "gpt_oss": {**_WINDOWS, "num_local_experts": 8, "num_experts_per_tok": 2},
}


def seconds(learner: Learner, shape: Shape) -> float:
    """For an update of each role."""
    games, start = [shape.played(role) for role in SpyRole], time.perf_counter()
    for own in games:
        learner.update(own)
    return time.perf_counter() - start


def main() -> None:
    for kind, options in _KINDS.items():
        with TemporaryDirectory() as folder:
            layout = AutoConfig.for_model(kind, **_SIZE, **options)
            AutoModelForCausalLM.from_config(layout).save_pretrained(folder)
            shape = Shape(folder, 800, 64, 1)
            methods = (shape.method(f"train.prefix_tree={tree}") for tree in (True, False))
            tree, rows = (Learner(method.config, method.roles) for method in methods)
            ratios = [seconds(rows, shape) / seconds(tree, shape) for _ in range(3)]
        print(f"{kind}: {median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f}); target 2x")


if __name__ == "__main__":
    main()
