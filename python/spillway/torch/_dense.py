"""Reading a dense layer: an `nn.Linear`, a 1x1 `nn.Conv2d` or Hugging Face's `Conv1D`, perhaps under a pruning mask."""

import torch
from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin

from ._patterns import places_in


def is_conv1d(module: nn.Module) -> bool:
    return any(kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.") for kind in type(module).mro())


def is_linear(module: nn.Module) -> bool:
    """Dense or sparse."""
    if isinstance(module, nn.Conv2d) and not isinstance(module, LazyModuleMixin):
        return (
            tuple(module.kernel_size) == (1, 1) and module.groups == 1 and module.padding in ((0, 0), "same", "valid")
        )
    return isinstance(module, nn.Linear) or is_conv1d(module)


def is_plain_subclass(linear: nn.Module) -> bool:
    """One of Transformers' subclasses of `nn.Linear` that does only what that does."""
    kind = type(linear)
    is_known = isinstance(linear, nn.Linear) and kind.__module__.startswith("transformers.")
    return is_known and (kind.forward is nn.Linear.forward or kind.__name__ == "FalconLinear")


def only_multiplies(linear: nn.Module) -> bool:
    return type(linear) in (nn.Linear, nn.Conv2d) or type(linear).__name__ == "Conv1D" or is_plain_subclass(linear)


def as_matrix(linear: nn.Module, tensor: Tensor) -> Tensor:
    """From the shape of its weight to [out, in]."""
    return tensor.T if is_conv1d(linear) else tensor.flatten(1)


def samples_of(linear: nn.Module, x: Tensor) -> Tensor:
    """A view of its input, with the features last."""
    if isinstance(linear, nn.Conv2d):
        return x[..., :: linear.stride[0], :: linear.stride[1]].movedim(-3, -1)
    return x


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
        raise TypeError(f"expected an nn.Linear, a Conv1D or a 1x1 nn.Conv2d, not a {type(linear).__name__}")
    return as_matrix(linear, masked(linear, "weight"))


def shape_of(linear: nn.Module) -> tuple[int, int]:
    rows, columns = parameter_of(linear, "weight").shape[:2]
    return (columns, rows) if is_conv1d(linear) else (rows, columns)


def kept(linear: nn.Module) -> Tensor:
    """Where W, as [out, in], has a nonzero, or where its mask does."""
    return as_matrix(linear, getattr(linear, "weight_mask", parameter_of(linear, "weight")) != 0)


def kept_places(linear: nn.Module) -> Tensor:
    return places_in(kept(linear))


def parameter_like(like: Tensor, values: Tensor) -> nn.Parameter:
    """A copy of the values, which is trained unless `like` is a Parameter that is not. A meta `like` has no say in
    the device."""
    with torch.inference_mode(False):
        copy = like.new_empty(values.shape, device=values.device if like.is_meta else like.device)
        return nn.Parameter(copy.copy_(values.detach()), like.requires_grad or not isinstance(like, nn.Parameter))
