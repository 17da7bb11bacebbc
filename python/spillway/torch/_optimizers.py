"""Stops an optimizer that a change of layers or patterns has left behind, before it trains nothing or crashes."""

from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.weak import WeakTensorKeyDictionary

from .._sparse import Error
from ._values import Values, forget_pattern
from ._weight import Weight

# For each Parameter that a swap took out of a model, its layer's name and the Parameter that took its place. PyTorch can't
# swap the contents of a tensor that has a weak reference, so those in the model have none.
_successors = WeakTensorKeyDictionary()

# In PyTorch's optimizers, these have a number for each of a parameter's.
_MOMENTS = {"exp_avg", "momentum_buffer", "square_avg", "sum", "prev", "ax", "variance"}


def note_swap(old: Tensor, new: Tensor, name: str) -> None:
    _successors[old] = name, new


def _check_swap(parameter: Tensor, trained: set[int]) -> None:
    name, latest = _successors[parameter]
    while latest in _successors:
        latest = _successors[latest][1]
    if latest.grad is None or id(latest) in trained:
        return
    # With a gradient of its own, the old Parameter is in use elsewhere.
    if parameter.grad is None or not parameter.grad.any():
        raise Error(f"this optimizer was made before {name} was swapped, and does not train it. Make it again")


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
        if parameter in _successors:
            _check_swap(parameter, trained)
        if is_pytorchs:
            _check_lengths(parameter, optimizer.state.get(parameter, {}))
        # Weight decay marks the momentum, which may be used again once a checkpoint has brought another pattern.
        if is_pytorchs and type(parameter) is Values:
            for each in optimizer.state.get(parameter, {}).values():
                if isinstance(each, Tensor):
                    forget_pattern(each)


register_optimizer_step_pre_hook(_check)
