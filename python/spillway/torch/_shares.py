"""How much of a model's parameters and arithmetic is in its sparse layers."""

import math
from collections.abc import Mapping

from torch import nn

from . import _dense
from ._experts import stacks_in
from ._linear import SparseLayer
from ._survey import Tie


def multiply_adds(module: nn.Module, outputs: int | None = None) -> int:
    """With its weights, as a dense layer, for so many elements of output or else for one sample."""
    if isinstance(module, SparseLayer):
        rows, columns = module.out_features, module.in_features
    elif any(map(nn.parameter.is_lazy, module.parameters(recurse=False))):
        return 0
    elif isinstance(module, (nn.Conv1d, nn.Conv2d, nn.Conv3d)):
        rows, columns = module.out_channels, module.in_channels // module.groups * math.prod(module.kernel_size)
    elif _dense.is_linear(module):
        rows, columns = _dense.shape_of(module)
    else:
        return 0
    return (rows if outputs is None else outputs) * columns


def share_of_parameters(model: nn.Module, sparse: list[Tie]) -> float:
    """A sparse layer counts at its dense size."""
    reached = sum(math.prod(tie.shape) for tie in sparse)
    held = {id(layer._like()) for layer in model.modules() if isinstance(layer, SparseLayer)}
    others = sum(each.numel() for each in model.parameters() if id(each) not in held and not nn.parameter.is_lazy(each))
    return reached / max(reached + others, 1)


def estimated_multiply_adds(model: nn.Module) -> dict[str, float]:
    """By module, if each has one sample, of which a mixture's experts get their shares."""
    found: dict[str, float] = {name: multiply_adds(module) for name, module in model.named_modules()}
    for name, stack in stacks_in(model).items():
        config = getattr(model.get_submodule(name.rpartition(".")[0]), "config", None)
        for key in found.keys() & {f"{name}.{index}" for index in range(len(stack))}:
            found[key] *= getattr(config, "num_experts_per_tok", len(stack)) / len(stack)
    return found


def share_of_arithmetic(by_module: Mapping[str, float], sparse: list[Tie]) -> float:
    reached = sum(by_module.get(name, 0) for tie in sparse for name in tie.layers)
    return reached / max(sum(by_module.values()), 1)
