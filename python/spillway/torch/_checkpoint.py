from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .._sparse import Error
from . import _dense, _distributed
from ._linear import KEYS, SparseLinear, read_layer
from ._survey import Tie, check_has_parent, survey, swap


def _prefix(name: str) -> str:
    return name + "." if name else ""


def _without_wrappers(state: Mapping[str, Any], model: nn.Module) -> dict[str, Any]:
    """DDP and torch.compile put their own names before every key."""
    found = dict(state)
    for wrapper in "_orig_mod", "module", "_orig_mod":
        if found and wrapper not in model._modules and all(key.startswith(wrapper + ".") for key in found):
            found = {key.removeprefix(wrapper + "."): value for key, value in found.items()}
    return found


def _fill_in_ties(state: dict[str, Any], ties: list[Tie], model: nn.Module) -> None:
    """safetensors keeps only one name of a shared tensor."""
    aliases = [[_prefix(name) + key for name in tie.layers] for tie in ties for key in KEYS]
    by_parameter: dict[Tensor, list[str]] = {}
    for name, parameter in model.named_parameters(remove_duplicate=False):
        by_parameter.setdefault(parameter, []).append(name)
    for names in [*aliases, *by_parameter.values()]:
        if present := [name for name in names if name in state]:
            state.update({name: state[present[0]] for name in names if name not in state})


def _check_the_rest(state: Mapping[str, Any], expected: Mapping[str, Any], strict: bool) -> None:
    problems = []
    if strict:
        problems += [f"it lacks {key}" for key in expected if key not in state]
        problems += [f"the model has no {key}" for key in state if key not in expected]
    for key, tensor in expected.items():
        if key in state and type(tensor) is Tensor and (shape := getattr(state[key], "shape", None)) != tensor.shape:
            problems.append(f"{key} is {shape}, but {tensor.shape} in the model")
    if problems:
        more = f"; and {len(problems) - 8} more" if len(problems) > 8 else ""
        raise Error(f"the checkpoint does not fit: {'; '.join(problems[:8])}{more}")


@torch.inference_mode(False)
def load_state_dict(model: nn.Module, state: Mapping[str, Any], strict: bool = True) -> Any:
    """`model.load_state_dict`, for a checkpoint whose sparse layers are dense in the model, or have other patterns.

    Everything is checked first, so a bad checkpoint changes nothing. Make or load the optimizer afterwards.
    """
    model, wrapper = _distributed.unwrap(model)
    state = _without_wrappers(state, model)
    ties = survey(model)
    _fill_in_ties(state, ties, model)
    expected = model.state_dict()
    found = []
    for tie in ties:
        if not any(_prefix(tie.name) + key in state for key in KEYS):
            continue
        csr, block = read_layer(state, _prefix(tie.name), tie.shape)
        if _dense.is_dense(tie.first):
            check_has_parent(tie, "a SparseLinear")
            if tie.obstacle:
                raise Error(f"{tie.name} is sparse in the checkpoint, but can't be here: {tie.obstacle}")
        for prefix in map(_prefix, tie.layers):
            if not all(state[prefix + key].equal(state[_prefix(tie.name) + key]) for key in KEYS[1:]):
                raise Error(f"{prefix[:-1]} is tied to {tie.name}, but has another pattern in the checkpoint")
            for key in "weight", "weight_orig", "weight_mask", "bias_mask":
                expected.pop(prefix + key, None)
            if prefix + "bias_orig" in expected:
                expected[prefix + "bias"] = expected.pop(prefix + "bias_orig")
            expected.update({prefix + key: state[prefix + key] for key in KEYS})
        found.append((tie, csr, block))
    _check_the_rest(state, expected, strict)

    with _distributed.rebuilding(wrapper):
        for tie, csr, block in found:
            if _dense.is_dense(tie.first):
                swap(model, tie, {layer: SparseLinear._in_place_of(layer, csr, block) for layer in tie.modules})
            for layer in tie.modules:
                if isinstance(layer, SparseLinear) and hasattr(layer, "values") and layer.entries != len(csr.values):
                    layer._assign(csr)
        return model.load_state_dict(state, strict)
