"""Finding a model's linear layers, and which of them can be swapped."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import torch
from torch import Tensor, nn
from torch.nn.utils.prune import BasePruningMethod

from . import _dense, _optimizers
from ._frozen import Frozen
from ._linear import SparseLayer
from ._native import TYPES

Patterns = str | Iterable[str] | None

# Those that one kind of layer has and another does not.
_OWN_ATTRIBUTES = {"weight", "bias", "in_features", "out_features", "nf", "nx", "block"}
_OWN_ATTRIBUTES |= {"_label", "_packed", "_dtype", "_tie", "_dense_kind"}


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
        return self.first._grid().shape if isinstance(self.first, SparseLayer) else _dense.shape_of(self.first)

    @property
    def device(self) -> torch.device:
        return _dense.parameter_of(self.first, "weight").device

    def share_w(self) -> None:
        """Gives the others the first one's tensors."""
        names = ("values", "crow_indices", "col_indices") if isinstance(self.first, SparseLayer) else ("weight",)
        for layer in self.modules[1:] if not isinstance(self.first, Frozen) else []:
            for name in names:
                setattr(layer, name, getattr(self.first, name))


def _identity_of_weight(layer: nn.Module) -> object:
    if isinstance(layer, SparseLayer):
        return layer._identity()
    return layer._parameters.get("weight", layer._parameters.get("weight_orig", layer))


def _has_hooks(layer: nn.Module, weight: object) -> bool:
    """Other than pruning's, whose masks are taken over."""
    tables = [each for name, each in vars(layer).items() if name.endswith("_hooks")]
    tables += [getattr(weight, name, None) or {} for name in ("_backward_hooks", "_post_accumulate_grad_hooks")]
    hooks = [hook for table in tables for hook in table.values()]
    return "forward" in vars(layer) or any(not isinstance(hook, BasePruningMethod) for hook in hooks)


def _obstacle(tie: Tie, holders: Mapping[int, int], may_be_meta: bool) -> str:
    weight = _identity_of_weight(tie.first)
    for layer in tie.modules:
        if not _dense.only_multiplies(layer):
            return f"it is a {type(layer).__name__}, which may do more than multiply"
        if _has_hooks(layer, weight):
            return "it has hooks"
        held = [*layer._parameters, *layer._buffers, *layer._modules]
        if any(name.removesuffix("_orig").removesuffix("_mask") not in ("weight", "bias") for name in held):
            return "it holds more than a weight and a bias"
    devices = ("cpu", "cuda", "meta") if may_be_meta else ("cpu", "cuda")
    if type(weight) is not nn.Parameter or weight.dtype not in TYPES or weight.device.type not in devices:
        return "its weight is not plain float32, float16 or bfloat16, on the CPU or CUDA"
    if weight.numel() == 0:
        return "it is empty"
    if holders[id(weight)] > len(tie.modules):
        return "its weight is tied to a module that is not linear"
    for other in tie.modules[1:]:
        if type(other) is not type(tie.first) or not (
            weight.is_meta or torch.equal(*map(_dense.kept_places, (other, tie.first)))
        ):
            return "its weight is tied to a layer that transposes or masks it differently"
    return ""


def matched(names: Iterable[str], patterns: Patterns, role: str) -> set[str]:
    found: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns or []:
        matches = {name for name in names if fnmatchcase(name, pattern) or fnmatchcase(name, pattern + ".*")}
        if not matches:
            raise ValueError(f"{role} has {pattern!r}, which matches no linear layer")
        found |= matches
    return found


def adapters_in(model: nn.Module) -> set[nn.Module]:
    """The modules that peft has added, which are meant to be small and dense."""
    holders = [
        getattr(each, name, None) for each in model.modules() for name in getattr(type(each), "adapter_layer_names", ())
    ]
    return {module for holder in holders if isinstance(holder, nn.Module) for module in holder.modules()}


def survey(
    model: nn.Module, include: Patterns = None, exclude: Patterns = None, may_be_meta: bool = False
) -> list[Tie]:
    """Every linear layer, dense or sparse. A pattern matches a layer's name, or that of a module that holds it."""
    ties: dict[int, Tie] = {}
    for name, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, SparseLayer) or _dense.is_linear(module):
            ties.setdefault(id(_identity_of_weight(module)), Tie()).layers[name] = module
    names = [name for tie in ties.values() for name in tie.layers]
    chosen = set(names) if include is None else matched(names, include, "include")
    chosen -= matched(names, exclude, "exclude")
    holders = Counter(id(parameter) for module in model.modules() for parameter in module._parameters.values())
    adapters = adapters_in(model)
    for tie in ties.values():
        if not chosen >= tie.layers.keys():
            tie.obstacle = "its weight is tied to an excluded layer" if chosen & tie.layers.keys() else "it is excluded"
        elif isinstance(tie.first, Frozen):
            tie.obstacle = "it is frozen"
        elif not isinstance(tie.first, SparseLayer):
            tie.obstacle = "it is an adapter" if tie.first in adapters else _obstacle(tie, holders, may_be_meta)
    return list(ties.values())


def check_has_parent(tie: Tie, remedy: str) -> None:
    if "" in tie.layers:
        raise ValueError(f"a model that is one layer can't be swapped in place; use {remedy}")


def _hand_over(old: nn.Module, new: nn.Module) -> None:
    """The bias, and what others have put on the layer. Hooks move in their own tables, which their handles refer to."""
    if old._parameters.get("bias") is not None:
        new.register_parameter("bias", old._parameters["bias"])
    for name, value in vars(old).items():
        is_foreign = name not in vars(new) and name not in _OWN_ATTRIBUTES
        if is_foreign or (isinstance(old, SparseLayer) and "_hook" in name):
            vars(new)[name] = value


def swap(model: nn.Module, tie: Tie, replacements: Mapping[nn.Module, nn.Module]) -> None:
    """Puts them in the model, with the first one's W, and with the old layers' own biases."""
    old_w = _identity_of_weight(tie.first)
    for old, new in replacements.items():
        _hand_over(old, new)
    for name, old in tie.layers.items():
        parent, _, child = name.rpartition(".")
        new = tie.layers[name] = replacements[old]
        setattr(model.get_submodule(parent), child, new)
        if isinstance(new, SparseLayer):
            new._name(name)
    tie.share_w()
    new_w = _identity_of_weight(tie.first)
    if isinstance(old_w, Tensor) and isinstance(new_w, Tensor):
        _optimizers.note_swap(old_w, new_w, tie.name)
