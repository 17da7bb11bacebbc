"""Reading a dense layer: an `nn.Linear` or Hugging Face's `Conv1D`, perhaps under `torch.nn.utils.prune`."""

import torch
from torch import Tensor, nn

from ._patterns import places_in


def is_conv1d(module: nn.Module) -> bool:
    return any(kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.") for kind in type(module).mro())


def is_linear(module: nn.Module) -> bool:
    """Dense or sparse."""
    return isinstance(module, nn.Linear) or is_conv1d(module)


def parameter_of(linear: nn.Module, name: str) -> Tensor:
    parameter: Tensor = getattr(linear, name + "_orig" if hasattr(linear, name + "_mask") else name)
    return parameter


def masked(linear: nn.Module, name: str) -> Tensor:
    """Pruning's own product is as old as the latest forward."""
    parameter, mask = parameter_of(linear, name).detach(), getattr(linear, name + "_mask", None)
    return parameter if mask is None else parameter * mask


def weight_of(linear: nn.Module) -> Tensor:
    """As [out, in]."""
    if not is_linear(linear):
        raise TypeError(f"expected an nn.Linear or a Conv1D, not a {type(linear).__name__}")
    weight = masked(linear, "weight")
    return weight.T if is_conv1d(linear) else weight


def shape_of(linear: nn.Module) -> tuple[int, int]:
    rows, columns = parameter_of(linear, "weight").shape
    return (columns, rows) if is_conv1d(linear) else (rows, columns)


def kept_places(linear: nn.Module) -> Tensor:
    kept = getattr(linear, "weight_mask", parameter_of(linear, "weight")) != 0
    return places_in(kept.T if is_conv1d(linear) else kept)


def parameter_like(like: Tensor, values: Tensor) -> nn.Parameter:
    """A copy of the values, which is trained unless `like` is a Parameter that is not. A meta `like` has no say in
    the device."""
    with torch.inference_mode(False):
        copy = like.new_empty(values.shape, device=values.device if like.is_meta else like.device)
        return nn.Parameter(copy.copy_(values.detach()), like.requires_grad or not isinstance(like, nn.Parameter))
