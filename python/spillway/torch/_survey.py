"""Finding a model's linear layers, and which of them can be swapped."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import torch
from torch import nn
from torch.nn.utils.prune import BasePruningMethod

from . import _dense
from ._frozen import FrozenLinear
from ._linear import SparseLinear
from ._native import TYPES

Patterns = str | Iterable[str] | None


@dataclass
class Tie:
    """The layers that share one W, by every name that they have. Most have one."""

    layers: dict[str, nn.Module] = field(default_factory=dict)
    # Why they must stay as they are, if they must.
    obstacle: str = ""

    @property
    def name(self) -> str:
        return next(iter(self.layers))

    @property
    def first(self) -> nn.Module:
        return self.layers[self.name]

    @property
    def modules(self) -> list[nn.Module]:
        return list(dict.fromkeys(self.layers.values()))

    @property
    def shape(self) -> tuple[int, int]:
        return self.first._grid().shape if isinstance(self.first, SparseLinear) else _dense.shape_of(self.first)


def _identity_of_weight(layer: nn.Module) -> object:
    if isinstance(layer, SparseLinear):
        return layer._tie if isinstance(layer, FrozenLinear) else layer.values
    return layer._parameters.get("weight", layer._parameters.get("weight_orig", layer))


def _obstacle(tie: Tie, holders: Mapping[int, int]) -> str:
    weight = _identity_of_weight(tie.first)
    for layer in tie.modules:
        if type(layer) is not nn.Linear and type(layer).__name__ != "Conv1D":
            return f"it is a {type(layer).__name__}, which may do more than multiply"
        hooks = [*layer._forward_pre_hooks.values(), *layer._forward_hooks.values(), *layer._backward_hooks.values()]
        if (
            "forward" in vars(layer)
            or layer._backward_pre_hooks
            or any(not isinstance(hook, BasePruningMethod) for hook in hooks)
        ):
            return "it has hooks"
    if type(weight) is not nn.Parameter or weight.dtype not in TYPES or weight.device.type not in ("cpu", "cuda"):
        return "its weight is not plain float32, float16 or bfloat16, on the CPU or CUDA"
    if weight.numel() == 0:
        return "it is empty"
    if holders[id(weight)] > len(tie.modules):
        return "its weight is tied to a module that is not linear"
    for other in tie.modules[1:]:
        if type(other) is not type(tie.first) or not torch.equal(*map(_dense.kept_places, (other, tie.first))):
            return "its weight is tied to a layer that transposes or masks it differently"
    return ""


def _matched(names: Iterable[str], patterns: Patterns, role: str) -> set[str]:
    found: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns or []:
        matches = {name for name in names if fnmatchcase(name, pattern) or fnmatchcase(name, pattern + ".*")}
        if not matches:
            raise ValueError(f"{role} has {pattern!r}, which matches no linear layer")
        found |= matches
    return found


def survey(model: nn.Module, include: Patterns = None, exclude: Patterns = None) -> list[Tie]:
    """Every linear layer, dense or sparse. A pattern matches a layer's name, or that of a module that holds it."""
    ties: dict[int, Tie] = {}
    for name, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, SparseLinear) or _dense.is_dense(module):
            ties.setdefault(id(_identity_of_weight(module)), Tie()).layers[name] = module
    names = [name for tie in ties.values() for name in tie.layers]
    chosen = set(names) if include is None else _matched(names, include, "include")
    chosen -= _matched(names, exclude, "exclude")
    holders = Counter(id(parameter) for module in model.modules() for parameter in module._parameters.values())
    for tie in ties.values():
        if not chosen >= tie.layers.keys():
            tie.obstacle = "its weight is tied to an excluded layer" if chosen & tie.layers.keys() else "it is excluded"
        elif isinstance(tie.first, FrozenLinear):
            tie.obstacle = "it is frozen"
        elif not isinstance(tie.first, SparseLinear):
            tie.obstacle = _obstacle(tie, holders)
    return list(ties.values())


def check_has_parent(tie: Tie, remedy: str) -> None:
    if "" in tie.layers:
        raise ValueError(f"a model that is one layer can't be swapped in place; use {remedy}")


def swap(model: nn.Module, tie: Tie, replacements: Mapping[nn.Module, nn.Module]) -> None:
    """Puts them in the model, with the first one's W, and with the old layers' own biases."""
    first = replacements[tie.first]
    for old, new in replacements.items():
        for name in ("values", "crow_indices", "col_indices") if isinstance(first, SparseLinear) else ("weight",):
            setattr(new, name, getattr(first, name))
        bias = old._parameters.get("bias")
        if bias is not None:
            new.register_parameter("bias", bias)
    for name, old in tie.layers.items():
        parent, _, child = name.rpartition(".")
        setattr(model.get_submodule(parent), child, replacements[old])
        tie.layers[name] = replacements[old]
