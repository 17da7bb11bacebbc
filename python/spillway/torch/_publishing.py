"""Saving a Hugging Face model as a compact folder."""

import copy
import os
from pathlib import Path
from typing import Any

import transformers
from torch import Tensor, nn

from .._sparse import Error
from . import _compact, _distributed, _folders, _rwkv, _state
from ._experts import stacks_in
from ._linear import SparseLayer
from ._survey import adapters_in


def _sparse_weights(model: nn.Module) -> dict[str, list[Any]]:
    """The layers under each key that the dense model has."""
    found = {name: list(stack) for name, stack in stacks_in(model).items()}
    for name, layer in model.named_modules(remove_duplicate=False):
        if isinstance(layer, SparseLayer) and name.rpartition(".")[0] not in found:
            found[name + ".weight"] = [layer]
    return found


def _other_tensors(model: nn.Module) -> dict[str, Tensor]:
    """A `state_dict` would unpack every sparse layer at once."""
    found: dict[str, Tensor] = {}
    stacks = stacks_in(model)
    for name, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, SparseLayer):
            found |= {} if module.bias is None else {name + ".bias": module.bias.detach()}
        elif name.rpartition(".")[0] not in stacks:
            module._save_to_state_dict(found, name + "." if name else "", False)
    return found


def _is_tied(model: nn.Module, key: str, source: str) -> bool:
    def identity(path: str) -> object:
        name, _, leaf = path.rpartition(".")
        module = model.get_submodule(name)
        return module._identity() if isinstance(module, SparseLayer) and leaf == "weight" else getattr(module, leaf)

    return identity(key) is identity(source)


def save_pretrained(model: nn.Module, folder: str | os.PathLike[str]) -> None:
    """Writes a folder that only `from_pretrained` here can load, in which each sparse W is as small as a frozen one."""
    pretrained: Any = _distributed.unwrap(model)[0]
    if adapters_in(pretrained):
        raise Error("this model has peft's adapters. Save those with peft, and unload or merge them first")
    if not isinstance(pretrained, transformers.PreTrainedModel):
        kind = type(pretrained).__name__
        raise TypeError(f"a {kind} is not a Hugging Face model. Save spillway.torch.state_dict(model) instead")
    _folders.check_is_free(Path(folder))
    _rwkv.undo_rescaling(pretrained)
    # Transformers ties these again when it loads.
    tied = {key for key, source in pretrained.all_tied_weights_keys.items() if _is_tied(pretrained, key, source)}
    tensors, sparse, seen = {}, {}, set()
    for key, tensor in _other_tensors(pretrained).items():
        if key not in tied:
            _state.check_tensor(key, tensor)
            # safetensors refuses tensors that share memory.
            is_shared = tensor.untyped_storage() in seen
            tensors[key] = (tensor.clone() if is_shared else tensor).contiguous()
            seen.add(tensor.untyped_storage())
    for key, layers in _sparse_weights(pretrained).items():
        if key not in tied:
            written = [_compact.write(layer) for layer in layers]
            sparse[key], tensors[key] = [description for description, _ in written], _state.no_weight()
            for index, (_, parts) in enumerate(written):
                tensors |= {f"{key}.{index}.{name}": part for name, part in parts.items()}

    config = copy.deepcopy(pretrained.config)
    config.architectures, config.dtype = [type(pretrained).__name__], pretrained.dtype
    configs = [config, pretrained.generation_config] if pretrained.can_generate() else [config]
    _folders.write(Path(folder), tensors, sparse, configs)
