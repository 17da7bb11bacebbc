"""Stops an optimizer that a change of layers or patterns has left behind, before it trains nothing or crashes."""

import weakref
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.weak import WeakTensorKeyDictionary

from .._sparse import Error
from ._values import Values, forget_pattern
from ._weight import Weight

# Every Parameter that a layer has had for its W shares one record.
_records = WeakTensorKeyDictionary()

# In PyTorch's optimizers, these have a number for each of a parameter's.
_MOMENTS = {"exp_avg", "momentum_buffer", "square_avg", "sum", "prev", "ax", "variance"}


@dataclass
class _Record:
    name: str
    latest: "weakref.ref[Tensor]"


def note_swap(old: Tensor, new: Tensor, name: str) -> None:
    record = _records[new] = _records.setdefault(old, _Record(name, weakref.ref(new)))
    record.latest = weakref.ref(new)


def _check_swap(parameter: Tensor, trained: set[int]) -> None:
    record = _records[parameter]
    latest = record.latest()
    if latest is None or latest.grad is None or id(latest) in trained:
        return
    # With a gradient of its own, the old Parameter is in use elsewhere.
    if parameter.grad is None or not parameter.grad.any():
        raise Error(f"this optimizer was made before {record.name} was swapped, and does not train it. Make it again")


def _check_lengths(parameter: Tensor, state: dict[str, Any]) -> None:
    """A fused step would write past the end of a shorter tensor."""
    for key in _MOMENTS.intersection(state):
        moment = state[key]
        if isinstance(moment, Tensor) and moment.shape != parameter.shape and 1 in (moment.dim(), parameter.dim()):
            raise Error(
                f"this optimizer's state is for another pattern of {getattr(parameter, 'label', 'a layer')}: it is "
                f"{list(moment.shape)}, not {list(parameter.shape)}. Make the optimizer again, or to resume, make the "
                "schedule as before and load the model first"
            )


def _check(optimizer: Optimizer, *_: Any) -> None:
    if torch.compiler.is_compiling():
        return
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    trained = set(map(id, parameters))
    is_pytorchs = type(optimizer).__module__.startswith("torch.optim.")
    for parameter in parameters:
        if isinstance(parameter, Weight) and id(parameter.layer._like()) in trained:
            raise parameter.layer._refusal(
                "is in this optimizer twice, as `weight` and as `values`. Give it only `values`"
            )
        if parameter in _records:
            _check_swap(parameter, trained)
        if is_pytorchs:
            _check_lengths(parameter, optimizer.state.get(parameter, {}))
        # Weight decay marks the momentum, which may be used again once a checkpoint has brought another pattern.
        if is_pytorchs and type(parameter) is Values:
            for each in optimizer.state.get(parameter, {}).values():
                if isinstance(each, Tensor):
                    forget_pattern(each)


register_optimizer_step_pre_hook(_check)
