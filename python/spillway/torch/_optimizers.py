"""Stops an optimizer that a change of layers or patterns has left behind. It would train nothing, or the wrong entries."""

import weakref
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.weak import WeakTensorKeyDictionary

from .._sparse import Error

# For each Parameter that was swapped out, its layer's name and what took its place.
_successors = WeakTensorKeyDictionary()
# For each `values` that changed its length, its layer's label and the shapes that it has had.
_resized = WeakTensorKeyDictionary()


def note_swap(old: Tensor, new: Tensor, name: str) -> None:
    _successors[old] = name, weakref.ref(new)


def note_resize(values: Tensor, label: str) -> None:
    _resized.setdefault(values, (label, set()))[1].add(values.shape)


def _check_swap(parameter: Tensor, trained: set[int]) -> None:
    name, reference = _successors.get(parameter, ("", lambda: None))
    successor = reference()
    # With a gradient of its own, the old Parameter may be in use elsewhere.
    is_idle = parameter.grad is None or not parameter.grad.any()
    if successor is not None and successor.grad is not None and id(successor) not in trained and is_idle:
        raise Error(f"this optimizer was made before {name} was swapped, and does not train it. Make it again")


def _check_resize(values: Tensor, state: dict[str, Any]) -> None:
    label, earlier = _resized.get(values, ("", ()))
    if any(
        isinstance(each, Tensor) and each.shape != values.shape and each.shape in earlier for each in state.values()
    ):
        raise Error(f"this optimizer's state is for an earlier pattern of {label}. Make or load the optimizer again")


def _check(optimizer: Optimizer, *_: Any) -> None:
    if torch.compiler.is_compiling() or not (_successors or _resized):
        return
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    trained = set(map(id, parameters))
    for parameter in parameters:
        if parameter in _successors:
            _check_swap(parameter, trained)
        if parameter in _resized:
            _check_resize(parameter, optimizer.state.get(parameter, {}))


register_optimizer_step_pre_hook(_check)
