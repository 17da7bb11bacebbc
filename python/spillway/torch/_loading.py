"""Loading a Hugging Face model frozen, without ever holding it dense.

Transformers does the loading, since only it knows each architecture's keys, ties and buffers. It shows a quantizer one
weight at a time. Ours packs each sparse one, and hands back a tensor of its shape that takes no memory.
"""

import copy
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from transformers.core_model_loading import ConversionOps, WeightRenaming
from transformers.quantizers import HfQuantizer, register_quantizer
from transformers.utils import cached_file
from transformers.utils.quantization_config import QuantizationConfigMixin

from .._sparse import Error
from . import _compact, _dense, _experts, _folders
from ._convert import make_sparse
from ._frozen import check_range, checked_format, hold_packed
from ._linear import SparseLayer
from ._native import TYPES
from ._packed import Format, Packed
from ._patterns import scattered
from ._state import Csr
from ._survey import survey
from ._targets import LEAST_TO_SERVE, is_too_small, reaches

_HUB_OPTIONS = "cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token"
_REFUSED_OPTIONS = {"adapter_kwargs", "gguf_file", "output_loading_info", "quantization_config", "state_dict"}


def _matrices_in(model: nn.Module, key: str, weight: Tensor) -> dict[str, Tensor]:
    """By the name that each one's layer has once the experts are unstacked. Empty if no sparse layer could hold it."""
    name, _, leaf = key.rpartition(".")
    module: Any = model.get_submodule(name)
    if leaf in _experts.names_of_stacks(module):
        return {f"{key}.{index}": each for index, each in enumerate(weight.mT if module.is_transposed else weight)}
    is_linear = leaf == "weight" and _dense.is_linear(module) and _dense.only_multiplies(module)
    return {name: _dense.as_matrix(module, weight)} if is_linear else {}


class _Load(QuantizationConfigMixin, ConversionOps):  # type: ignore[misc]
    """The state of one call. Transformers takes it for the quantizer's options, and for its operation on a weight."""

    quant_method = "spillway"

    def __init__(self, checkpoint: _folders.Checkpoint, format: Format | None) -> None:
        self.checkpoint, self.format = checkpoint, format
        self.packed: dict[str, Packed] = {}
        # The experts that stay dense in a stack that has sparse ones.
        self.dense: dict[str, Tensor] = {}
        self.error: Error | None = None
        self.keys = list(checkpoint.sparse or ())

    def __deepcopy__(self, memo: Any) -> "_Load":
        return self

    def to_dict(self) -> dict[str, Any]:
        return {"quant_method": self.quant_method}

    def state(self) -> dict[str, Any]:
        """A sparse weight is an empty tensor whose height says which it is, whatever Transformers renames it to."""
        tensors = self.checkpoint.tensors
        sparse = {key: torch.empty(index, 0, device="cpu") for index, key in enumerate(self.keys)}
        return {key: each for key, each in tensors.items() if key.rsplit(".", 2)[0] not in sparse} | sparse

    def convert(self, found: dict[str, Any], model: nn.Module, **_: Any) -> dict[str, Tensor]:
        weights = {key: each[0] if isinstance(each, list) else each for key, each in found.items()}
        for key, weight in weights.items():
            try:
                weights[key] = self._take(model, key, weight)
            except (ValueError, KeyError, TypeError) as error:
                # Transformers would replace it with an error of its own.
                self.error = self.error or Error(f"{key}: {error if isinstance(error, ValueError) else repr(error)}")
                raise
        return weights

    def _take(self, model: Any, key: str, weight: Tensor) -> Tensor:
        expected = model.get_parameter_or_buffer(key)
        if self.keys and weight.dim() == 2 and weight.shape[1] == 0 and expected.numel() > 0:
            self._read(self.keys[len(weight)], _matrices_in(model, key, expected), weight.dtype)
        elif weight.shape != expected.shape:
            raise Error(f"it is {list(weight.shape)} in the checkpoint, but {list(expected.shape)} in the model")
        elif self.checkpoint.sparse is None and (gaining := _gaining(model, key, weight)):
            for name, matrix in _matrices_in(model, key, weight).items():
                if name in gaining:
                    self._pack(name, _compact.nonzeros_of(matrix), matrix.shape[1], (1, 1), self.format)
                else:
                    self.dense[name] = matrix.clone()
        else:
            return weight
        # Transformers ties two weights that it finds equal, and NaN equals nothing.
        return weight.new_full((), torch.nan).expand(expected.shape)

    def _read(self, key: str, matrices: dict[str, Tensor], dtype: torch.dtype) -> None:
        assert self.checkpoint.sparse is not None
        descriptions = self.checkpoint.sparse[key]
        if not matrices or len(descriptions) != len(matrices):
            raise Error(f"it has {len(descriptions)} sparse layers in the checkpoint, but {len(matrices)} in the model")
        for index, (name, like) in enumerate(matrices.items()):
            parts = self._parts(f"{key}.{index}.")
            if descriptions[index] is None:
                self.dense[name] = _compact.read_dense(parts, like.shape)
                continue
            csr, block, saved = _compact.read(descriptions[index], parts, like.shape)
            format = self.format or (saved if descriptions[index]["is_rounded"] else None)
            self._pack(name, csr if format else csr._replace(values=csr.values.to(dtype)), like.shape[1], block, format)

    def _parts(self, prefix: str) -> Callable[[str], Tensor | None]:
        tensors = self.checkpoint.tensors
        return lambda name: tensors[prefix + name][...] if prefix + name in tensors else None

    def _pack(self, name: str, csr: Csr, columns: int, block: tuple[int, int], format: Format | None) -> None:
        check_range("it", csr.values, format)
        self.packed[name] = Packed(csr, columns, block, format=format)


def _gaining(model: Any, key: str, weight: Tensor) -> list[str]:
    """The layers in that weight which `sparsify` would swap."""

    def gains(matrix: Tensor) -> bool:
        sparsity = 1 - int(np.count_nonzero(_compact.mask_of(matrix))) / max(matrix.numel(), 1)
        return not is_too_small(matrix.shape, weight.dim() == 4) and sparsity < 1 and reaches(sparsity, LEAST_TO_SERVE)

    ties = model.all_tied_weights_keys
    if weight.dtype not in TYPES or key in ties or key in ties.values():
        return []
    return [name for name, matrix in _matrices_in(model, key, weight).items() if gains(matrix)]


@register_quantizer(_Load.quant_method)
class _Quantizer(HfQuantizer):  # type: ignore[misc]
    is_trainable = False

    def is_serializable(self) -> bool:
        return False

    def param_needs_quantization(self, model: Any, param_name: str, **_: Any) -> bool:
        return bool(_matrices_in(model, param_name, model.get_parameter_or_buffer(param_name)))

    def get_quantize_ops(self) -> Any:
        return self.quantization_config

    def update_weight_conversions(self, conversions: list[Any], *_: Any, **__: Any) -> list[Any]:
        """A compact checkpoint has the model's own tensors, which must not be converted a second time."""
        is_compact = self.quantization_config.checkpoint.sparse is not None
        return [each for each in conversions if not is_compact or isinstance(each, WeightRenaming)]

    def postprocess_model(self, model: Any, **_: Any) -> Any:
        self.remove_quantization_config(model)
        return model


def _swap_in(model: nn.Module, load: _Load) -> None:
    with _experts.unstacked(model):
        for tie in survey(model):
            packed = next((load.packed[name] for name in tie.layers if name in load.packed), None)
            dense = next((load.dense.pop(name) for name in tie.layers if name in load.dense), None)
            if packed is not None and tie.obstacle:
                dense = scattered(*packed.on_host(), packed.in_features)
            if dense is not None:
                weight = _dense.parameter_of(tie.first, "weight")
                weight.data = torch.empty_like(weight, memory_format=torch.contiguous_format)
                _dense.as_matrix(tie.first, weight.detach()).copy_(dense)
            elif packed is not None:
                offsets = torch.zeros(packed.out_features + 1, dtype=torch.int32)
                make_sparse(model, tie, Csr(torch.empty(0), offsets, offsets[:0]), packed.block)
                hold_packed([layer for layer in tie.modules if isinstance(layer, SparseLayer)], packed)


def _on_the_cpu() -> AbstractContextManager[Any]:
    """Setting a default device slows every operator."""
    return nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")


def _class_for(config: Any, model_class: Any) -> Any:
    """An auto class wants a name or a folder, so it is asked only which class it would make."""
    if model_class is None:
        names = config.architectures or []
        if len(names) != 1 or not hasattr(transformers, names[0]):
            raise Error(f"the config names {names or 'no class'}, and not one class of Transformers. Give model_class")
        return getattr(transformers, names[0])
    if issubclass(model_class, transformers.PreTrainedModel):
        return model_class
    with torch.device("meta"):
        return type(model_class.from_config(config))


def _generation_config(name: str, hub: dict[str, Any]) -> Any:
    """Older checkpoints have those settings in the model's own config."""
    if cached_file(name, "generation_config.json", _raise_exceptions_for_missing_entries=False, **hub):
        return transformers.GenerationConfig.from_pretrained(name, **hub)
    return transformers.GenerationConfig.from_pretrained(name, "config.json", _from_model_config=True, **hub)


@torch.inference_mode(False)
def from_pretrained(
    name_or_folder: str | os.PathLike[str],
    model_class: Any = None,
    *,
    dtype: torch.dtype | str | None = None,
    weight_dtype: torch.dtype | None = None,
    scale_columns: int = 0,
    **options: Any,
) -> Any:
    """A frozen model on the CPU, from a compact folder, or from any checkpoint whose weights have zeros or masks.

    `model_class` is the config's own by default. `dtype` is the model's, and `weight_dtype` and `scale_columns` are as
    in `freeze`. The options are those of Transformers' `from_pretrained`, such as `revision`.
    """
    name, format = os.fspath(name_or_folder), checked_format(weight_dtype, scale_columns)
    if "device_map" in options:
        raise TypeError("from_pretrained has no device_map. It loads on the CPU, and `to` then moves the model")
    if refused := sorted(_REFUSED_OPTIONS & options.keys()):
        raise TypeError(f"from_pretrained has no {refused[0]}. Load the model with Transformers, and then sparsify it")
    hub = {key: options.pop(key) for key in _HUB_OPTIONS if key in options}
    files = options.pop("variant", None), options.pop("use_safetensors", None)
    config, generation = options.pop("config", None) or name, options.pop("generation_config", None)
    if isinstance(config, transformers.PreTrainedConfig):
        config = copy.deepcopy(config)
    else:
        config, options = transformers.AutoConfig.from_pretrained(config, return_unused_kwargs=True, **hub, **options)
        options.pop("name_or_path", None)
    if getattr(config, "quantization_config", None):
        raise Error(f"{name} is quantized. Load it with Transformers, or give a checkpoint of floats")
    kind, load = _class_for(config, model_class), _Load(_folders.read(name, hub, *files), format)
    if dtype in (None, "auto"):
        floats = (each[...].dtype for each in load.checkpoint.tensors.values())
        dtype = config.dtype or next((each for each in floats if each.is_floating_point), torch.float32)
    try:
        options |= {"config": config, "dtype": dtype, "quantization_config": load, "output_loading_info": True}
        with _on_the_cpu():
            model, outcome = kind.from_pretrained(None, state_dict=load.state(), **options)
    except RuntimeError:
        if load.error is None:
            raise
        raise load.error from None
    if missing := sorted(outcome["missing_keys"]):
        raise Error(f"{name} lacks {', '.join(missing[:8])}{', and more' * (len(missing) > 8)} for a {kind.__name__}")
    with _on_the_cpu():
        _swap_in(model, load)
    model.name_or_path = model.config.name_or_path = name
    if model.can_generate():
        model.generation_config = copy.deepcopy(generation) or _generation_config(name, hub)
    return model.eval()
