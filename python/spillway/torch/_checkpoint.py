"""Loading a checkpoint into a model whose layers are not yet the sparse ones that it has."""

import math
import sys
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .._sparse import Error
from . import _dense, _distributed, _experts, _saving, _state
from ._linear import SparseLayer, SparseLinear
from ._patterns import checked_block, places_in
from ._state import KEYS, LAYOUT, Csr
from ._survey import Tie, check_has_parent, survey, swap
from ._values import check_pattern

Metadata = dict[str, dict[str, Any]]

# Where nothing says which layers were sparse, this many zeros do. Training leaves next to none.
_LEAST_ZEROS = 0.1


def _prefix(name: str) -> str:
    return name + "." if name else ""


def state_dict(model: nn.Module) -> dict[str, Any]:
    """`model.state_dict()`, with each sparse layer's W in CSR form. It is smaller, but only Spillway can load it."""
    state = model.state_dict(keep_vars=True)
    state.update({key: each.detach() for key, each in state.items() if isinstance(each, Tensor)})
    for name, layer in model.named_modules(remove_duplicate=False):
        if isinstance(layer, SparseLayer):
            check_pattern(*(state[_prefix(name) + key] for key in Csr._fields))
            state[_prefix(name) + "weight"] = _state.no_weight()
    return state


def _in_models_names(saved: Mapping[str, Any], model: nn.Module) -> tuple[dict[str, Any], Metadata]:
    """DDP and torch.compile put their own names before every key, and Hugging Face's models save under older ones."""
    state, metadata = dict(saved), dict(getattr(saved, "_metadata", {}))
    for wrapper in "_orig_mod", "module", "_orig_mod":
        if state and wrapper not in model._modules and all(key.startswith(wrapper + ".") for key in state):
            state = {key.removeprefix(wrapper + "."): value for key, value in state.items()}
            metadata = {name.removeprefix(wrapper)[1:]: each for name, each in metadata.items() if name}
    if "transformers.core_model_loading" in sys.modules:
        from ._transformers import rename_saved_keys

        rename_saved_keys(model, state)
    return state, metadata


def _fill_in_ties(state: dict[str, Any], ties: list[Tie], model: nn.Module) -> None:
    """safetensors keeps only one name of a shared tensor."""
    aliases = [[_prefix(name) + key for name in tie.layers] for tie in ties for key in (*KEYS, "weight")]
    by_parameter: dict[Tensor, list[str]] = {}
    for name, parameter in model.named_parameters(remove_duplicate=False):
        by_parameter.setdefault(parameter, []).append(name)
    for names in [*aliases, *by_parameter.values()]:
        if present := [name for name in names if name in state]:
            state.update({name: state[present[0]] for name in names if name not in state})


def _read(tie: Tie, name: str, state: dict[str, Any], metadata: Metadata) -> tuple[Csr, tuple[int, int]] | None:
    """None if the layer is to stay as it is, or is dense in both."""
    layer, prefix, said = tie.layers[name], _prefix(name), metadata.get(name)
    is_compact = _state.is_compact(state, prefix)
    if not is_compact and prefix + "weight" not in state:
        return None
    if isinstance(layer, SparseLayer):
        return _saving.read(layer, state, prefix, said or {})
    if is_compact or LAYOUT in (said or {}):
        check_has_parent(tie, "a SparseLinear")
        if tie.obstacle:
            raise Error(f"{tie.name} is sparse in the checkpoint, but can't be here: {tie.obstacle}")
    elif said is not None or tie.obstacle or "" in tie.layers:
        return None
    if is_compact:
        return _state.read_compact(state, prefix, tie.shape)
    weight = state[prefix + "weight"]
    _state.check_weight(prefix + "weight", weight, _dense.parameter_of(layer, "weight").shape)
    w = _dense.as_matrix(layer, weight.detach())
    if said is None and not 0 < w.count_nonzero() <= (1 - _LEAST_ZEROS) * math.prod(tie.shape):
        return None
    entries, block = (None, None) if said is None else said[LAYOUT]
    mask = _state.mask_of_entries(w, entries)
    return Csr.at(places_in(mask), w), _state.block_of(mask) if block is None else checked_block(block)


def _check_the_rest(state: Mapping[str, Any], expected: Mapping[str, Any], strict: bool) -> None:
    problems = []
    if strict:
        problems += [f"it lacks {key}" for key in expected if key not in state]
        problems += [f"the model has no {key}" for key in state if key not in expected]
    for key, tensor in expected.items():
        if key in state and isinstance(tensor, Tensor) and not key.endswith("_extra_state"):
            try:
                _state.check_tensor(key, state[key], None if nn.parameter.is_lazy(tensor) else tensor.shape)
            except Error as error:
                problems.append(str(error))
    if problems:
        more = f"; and {len(problems) - 8} more" if len(problems) > 8 else ""
        raise Error(f"the checkpoint does not fit: {'; '.join(problems[:8])}{more}")


def _materialize(model: nn.Module, state: Mapping[str, Any]) -> None:
    """Gives memory to the meta tensors that the checkpoint has values for. Tied ones stay tied."""
    made: dict[Tensor, Tensor] = {}
    for name, module in model.named_modules(remove_duplicate=False):
        for tensors in module._parameters, module._buffers:
            for key, tensor in tensors.items():
                saved = state.get(_prefix(name) + key)
                if tensor is not None and tensor.is_meta and isinstance(saved, Tensor):
                    empty = torch.empty_like(tensor, device=saved.device)
                    is_parameter = isinstance(tensor, nn.Parameter)
                    new = nn.Parameter(empty, tensor.requires_grad) if is_parameter else empty
                    tensors[key] = made.setdefault(tensor, new)


@torch.inference_mode(False)
def load_state_dict(model: nn.Module, state: Mapping[str, Any], strict: bool = True) -> Any:
    """`model.load_state_dict`, which also swaps the dense layers that are sparse in the checkpoint.

    Everything is checked first, so a bad checkpoint changes nothing. Make or load the optimizer afterwards.
    """
    model, wrapper = _distributed.unwrap(model)
    with _distributed.rebuilding(model, wrapper), _experts.unstacked(model):
        state, metadata = _in_models_names(state, model)
        for name, stack in _experts.stacks_in(model).items():
            _experts.split_stack(state, name, stack)
            # If the module's keys had metadata and its experts' have none, they were dense.
            if name.rpartition(".")[0] in metadata:
                metadata = {f"{name}.{index}": {} for index in range(len(stack))} | metadata
        return _load(model, state, metadata, strict)


def _load(model: nn.Module, state: dict[str, Any], metadata: Metadata, strict: bool) -> Any:
    ties = survey(model, may_be_meta=True)
    _fill_in_ties(state, ties, model)
    expected = model.state_dict(keep_vars=True)
    found = []
    for tie in ties:
        read = [_read(tie, name, state, metadata) for name in tie.layers]
        for prefix in map(_prefix, tie.layers):
            if isinstance(tie.first, SparseLayer):
                expected[prefix + "weight"] = None
                for key in KEYS:
                    del expected[prefix + key]
        if read[0] is None:
            continue
        csr, block = read[0]
        if isinstance(tie.first, SparseLayer):
            tie.first._check(csr)
        compact = {**csr._asdict(), "dimensions": torch.tensor([*tie.shape, *block], device="cpu")}
        for prefix, other in zip(map(_prefix, tie.layers), read):
            if other is None or not all(map(torch.equal, other[0][1:], csr[1:])):
                raise Error(f"{prefix[:-1]} is tied to {tie.name}, but has another pattern in the checkpoint")
            state.pop(prefix + "weight", None)
            for key in "weight", "weight_orig", "weight_mask", "bias_mask":
                expected.pop(prefix + key, None)
            if prefix + "bias_orig" in expected:
                expected[prefix + "bias"] = expected.pop(prefix + "bias_orig")
            for each in state, expected:
                each.update({prefix + key: tensor for key, tensor in compact.items()})
        found.append((tie, csr, block))
    _check_the_rest(state, expected, strict)

    for tie, csr, block in found:
        if not isinstance(tie.first, SparseLayer):
            own = Csr(*(each.detach().clone() for each in csr))
            swap(model, tie, {layer: SparseLinear._in_place_of(layer, own, block) for layer in tie.modules})
        elif tie.first._like().is_meta:
            tie.first._replace(csr._replace(values=csr.values.to(tie.first._like().dtype)))
            tie.share_w()
    _materialize(model, state)
    versioned: Any = OrderedDict(state)
    versioned._metadata = {name: {"version": each.get("version")} for name, each in metadata.items()}
    return model.load_state_dict(versioned, strict)
