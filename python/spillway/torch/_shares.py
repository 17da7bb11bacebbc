"""How much of a model's parameters and arithmetic is in its sparse layers."""

import math
from collections.abc import Mapping

from torch import Tensor, nn

from . import _dense
from ._experts import stacks_in
from ._linear import SparseLayer
from ._survey import Tie


def _matrices_of(module: nn.Module) -> list[Tensor]:
    """In a module that is no layer of ours, they are taken to multiply each sample. Of a stack, one does."""
    if isinstance(module, (nn.Embedding, nn.EmbeddingBag, SparseLayer)):
        return []
    return [each for each in module.parameters(recurse=False) if each.dim() >= 2]


def multiply_adds(module: nn.Module, output: Tensor | None = None) -> int:
    """With its weights, as a dense layer, for that output or else for one sample."""
    if isinstance(module, SparseLayer):
        rows, columns = module.out_features, module.in_features
    elif any(map(nn.parameter.is_lazy, module.parameters(recurse=False))):
        return 0
    elif isinstance(module, (nn.Conv1d, nn.Conv2d, nn.Conv3d)):
        rows, columns = module.out_channels, module.in_channels // module.groups * math.prod(module.kernel_size)
    elif _dense.is_linear(module):
        rows, columns = _dense.shape_of(module)
    else:
        each_sample = sum(math.prod(each.shape[-2:]) for each in _matrices_of(module))
        if output is None or output.dim() == 0:
            return each_sample
        # It uses that layer's weight without calling it.
        each_sample += multiply_adds(module.out_proj) if isinstance(module, nn.MultiheadAttention) else 0
        return each_sample * (output.numel() // max(output.size(-1), 1))
    return (rows if output is None else output.numel()) * columns


def share_of_parameters(model: nn.Module, sparse: list[Tie]) -> float:
    """A sparse layer counts at its dense size."""
    reached = sum(math.prod(tie.shape) for tie in sparse)
    held = {id(layer._like()) for layer in model.modules() if isinstance(layer, SparseLayer)}
    others = sum(each.numel() for each in model.parameters() if id(each) not in held and not nn.parameter.is_lazy(each))
    return reached / max(reached + others, 1)


def estimated_multiply_adds(model: nn.Module) -> dict[str, float]:
    """By module, if each has one sample, of which a mixture's experts get their shares."""
    found: dict[str, float] = {name: multiply_adds(module) for name, module in model.named_modules()}
    for name, module in model.named_modules():
        if found[name] and (stacked := [len(each) for each in _matrices_of(module) if each.dim() == 3]):
            found[name] *= min(stacked[0], getattr(getattr(model, "config", None), "num_experts_per_tok", 1))
    for name, stack in stacks_in(model).items():
        config = getattr(model.get_submodule(name.rpartition(".")[0]), "config", None)
        for key in found.keys() & {f"{name}.{index}" for index in range(len(stack))}:
            found[key] *= getattr(config, "num_experts_per_tok", len(stack)) / len(stack)
    return found


def share_of_arithmetic(by_module: Mapping[str, float], sparse: list[Tie]) -> float:
    reached = sum(by_module.get(name, 0) for tie in sparse for name in tie.layers)
    return reached / max(sum(by_module.values()), 1)
