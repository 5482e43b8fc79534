"""Runs inside each vLLM worker, and checks that it holds the weights that were just loaded.

Log-probabilities cannot tell: in bf16, their noise is larger than one update. A check raises on a
difference, because of many ranks' results vLLM returns only the first, but any rank's error.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

_COLUMNS = 128
_NUMBERS_AT_ONCE = 2**24


class WeightChecks:
    """vLLM mixes it into its worker class: `--worker-extension-cls spyrl_vllm.WeightChecks`."""

    def pack_experts(self: Any) -> None:
        """A CPU reads experts in a packed layout, which vLLM makes only at its start."""
        for module in self.get_model().modules() if self.device.type == "cpu" else ():
            if kernel := getattr(getattr(module, "quant_method", None), "moe_kernel", None):
                kernel.fused_experts.process_weights_after_loading(module)

    def check_model(self: Any, folder: str) -> None:
        """vLLM's own loader says what this rank should hold, for any family and any split."""
        model = self.get_model()
        with torch.inference_mode():
            with _stand_ins(model) as expected:
                model.load_weights(_tensors_in(Path(folder)))
            for (name, module, kind), tensor in expected.items():
                if not _holds(module, kind, tensor):
                    raise RuntimeError(f"{name}.{kind} is not the one in {folder}")

    def check_adapter(self: Any, folder: str) -> None:
        """vLLM loads a tensor under any name, but applies it only if a layer has that name."""
        tensors = load_file(Path(folder, "adapter_model.safetensors")).values()
        saved = cache(lambda dtype: sorted(_checksum(each.to(dtype)) for each in tensors))
        manager = self.model_runner.lora_manager._adapter_manager
        same = [each for each in manager.list_adapters().values() if _is_adapter(each, saved)]
        if not same:
            raise RuntimeError(f"no loaded adapter is the one in {folder}")
        if idle := {name for each in same for name in each.loras} - manager.modules.keys():
            raise RuntimeError(f"vLLM has no layer {min(idle)} for the adapter in {folder}")


def _tensors_in(folder: Path) -> Iterator[tuple[str, Tensor]]:
    for path in sorted(folder.glob("model*.safetensors")):
        with safe_open(path, "pt") as file:
            yield from ((name, file.get_tensor(name)) for name in file.offset_keys())


def _is_adapter(adapter: Any, saved: Callable[[torch.dtype], list[int]]) -> bool:
    """`saved` gives the checksums of the file's tensors, in a given precision."""
    held = [
        tensor
        for layer in adapter.loras.values()
        for side in (layer.lora_a, layer.lora_b)
        for tensor in (side if isinstance(side, list) else [side])
        if tensor is not None
    ]
    return bool(held) and sorted(map(_checksum, held)) == saved(held[0].dtype)


@contextmanager
def _stand_ins(model: Any) -> Iterator[dict[tuple[str, Any, str], Tensor]]:
    """Within the block, loading fills zeroed parameters in the host's memory, not the real ones."""
    from vllm.model_executor.model_loader.reload import layerwise, meta

    real, made, stand_ins = {}, dict[Tensor, Any](), {}
    try:
        for name, module in model.named_modules():
            real[module] = dict(module._parameters)
            for kind, shape in layerwise.get_layerwise_info(module).restore_metadata[0].items():
                if (held := real[module].get(kind)) is None:
                    continue
                if held not in made:  # tied ones stay tied
                    with torch.device("cpu"):
                        made[held] = meta.materialize_meta_tensor(
                            meta.restore_layer_refs(shape, module)
                        )
                    made[held].data.zero_()
                    # A reload leaves its own wrapper on the loader, which then loads nothing.
                    made[held].weight_loader = layerwise._get_original_loader(made[held])
                stand_ins[name, module, kind] = module._parameters[kind] = made[held]
        yield stand_ins
    finally:
        for module, parameters in real.items():
            module._parameters.update(parameters)


def _holds(module: Any, kind: str, expected: Tensor) -> bool:
    held = getattr(module, kind).data
    expected = expected.data.to(held.device)
    if hasattr(module, "cpu_linear") and kind == "weight" and expected.ndim == 2:
        # A CPU computes with a repacked copy. One-hot inputs read out some of its columns.
        width = expected.size(1)
        columns = torch.arange(0, width, max(1, width // _COLUMNS))
        probes = torch.nn.functional.one_hot(columns, width).to(expected.dtype)
        return torch.equal(module.quant_method.apply(module, probes).T, expected[:, columns])
    # A backend may keep the same numbers in another order, with zeros between them.
    return torch.equal(held, expected) or _checksum(held) == _checksum(expected)


def _checksum(tensor: Tensor) -> int:
    """Sum the significands alone: vLLM folds LoRA's scale, a power of two, into the weights."""
    total = 0
    for part in tensor.flatten().split(_NUMBERS_AT_ONCE):
        significands = (part.float().frexp().mantissa * 2**24).long()
        total += int((significands * (significands + 1)).sum())
    return total % 2**64
