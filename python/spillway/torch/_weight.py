"""A sparse layer's W as a dense tensor, for code that was written for `nn.Linear`.

Such code takes `weight`, its views and its entry in a `state_dict` for the layer's own memory. So each of these shows
the layer's present values, and what is written to one reaches the layer.
"""

import copy
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._sparse import Error

if TYPE_CHECKING:
    from ._linear import SparseLayer

_DESCRIBE = {"dtype", "device", "shape", "ndim", "layout", "requires_grad", "is_cuda", "is_cpu", "is_meta", "is_sparse"}
_DESCRIBE |= {"is_nested", "size", "dim", "numel", "nelement", "element_size", "is_floating_point", "is_complex"}
_DESCRIBE |= {"is_leaf", "grad_fn", "retains_grad", "is_quantized", "__len__", "__hash__"}
_RESHAPE = {"set_", "resize_", "resize_as_", "t_", "transpose_", "squeeze_", "unsqueeze_", "as_strided_"}


def _name_of(func: Any) -> str:
    """A property's getter has the property's name, and its setter has "=" after that."""
    name: str = func.__name__
    return func.__self__.__name__ + "=" * (name == "__set__") if name in ("__get__", "__set__") else name


def _mapped(change: Callable[[Tensor], Any], nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: _mapped(change, each) for key, each in nest.items()}
    if type(nest) in (list, tuple):
        return type(nest)(_mapped(change, each) for each in nest)
    return change(nest) if isinstance(nest, Tensor) else nest


def _tensors(nest: Any) -> Iterator[Tensor]:
    found: list[Tensor] = []
    _mapped(found.append, nest)
    return iter(found)


class Link:
    """Keeps a dense copy and a layer alike. It ends where `nn.Linear`'s aliases do: at a new type, device or Parameter."""

    def __init__(self, layer: "SparseLayer", read: Callable[[], Tensor], write: Callable[[Tensor], None]) -> None:
        self.layer, self._read, self._write = layer, read, write
        self._identity, self._seen = layer._identity(), layer._stamp()
        # Even in inference mode it needs a version, which is what shows a write.
        is_recorded = torch.is_grad_enabled()
        with torch.inference_mode(False), torch.set_grad_enabled(is_recorded):
            dense = read()
            self.dense = dense if dense.requires_grad else dense.detach()

    def holds(self) -> bool:
        like = self.layer._like()
        return self.layer._identity() is self._identity and (like.dtype, like.device) == (
            self.dense.dtype,
            self.dense.device,
        )

    def refresh(self) -> None:
        if self.holds() and not self._seen():
            self.dense.detach().copy_(self._read().detach())
            self._seen = self.layer._stamp()

    def write_back(self) -> None:
        if self.holds():
            self._write(self.dense.detach())
            self._seen = self.layer._stamp()


class Alias(Tensor):
    """A link's dense copy, or a view of it."""

    link: Link
    plain: Tensor

    @staticmethod
    def of(plain: Tensor, link: Link) -> "Alias":
        with torch.inference_mode(False), torch.set_grad_enabled(plain.grad_fn is not None):
            alias = plain.as_subclass(Alias)
        alias.link, alias.plain = link, plain
        return alias

    def current(self) -> Tensor:
        self.link.refresh()
        return self.plain

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.current().detach().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Any:
        return copy.deepcopy(self.current().detach(), memo)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _run_on_dense(func, args, kwargs or {})


class Weight(Tensor):
    """Has no memory, and becomes a dense W only when its values are used.

    PyTorch's fused paths step aside for such a tensor, so `nn.TransformerEncoderLayer` calls its sparse layers.
    """

    layer: "SparseLayer"
    # What `isinstance(weight, nn.Parameter)` looks for. Tools skip a layer whose weight is not one.
    _is_param: bool

    @staticmethod
    def __new__(cls, layer: "SparseLayer", is_detached: bool = False) -> "Weight":  # noqa: PYI034, since Python 3.10 has no Self
        like = layer._like()
        weight: Weight = Tensor._make_wrapper_subclass(
            cls,
            layer._weight_shape(),
            dtype=like.dtype,
            device=like.device,
            requires_grad=like.requires_grad and not is_detached,
        )
        weight.layer, weight._is_param = layer, not is_detached
        return weight

    def alias(self) -> Alias:
        with torch.set_grad_enabled(self._is_param and torch.is_grad_enabled()):
            link = Link(self.layer, self.layer._dense_weight, self.layer._write)
        return Alias.of(link.dense, link)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.alias().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Any:
        return Weight(copy.deepcopy(self.layer, memo)) if self._is_param else self.clone()

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, weight = _name_of(func), args[0] if args else None
        if isinstance(weight, Weight) and name in ("data", "detach"):
            return Weight(weight.layer, is_detached=True)
        if isinstance(weight, Weight) and weight._is_param and name in _AS_PARAMETER:
            return _AS_PARAMETER[name](weight, *args[1:], **(kwargs or {}))
        return _run_on_dense(func, args, kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return _run_on_dense(func, args, kwargs or {})


def _run_on_dense(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = _name_of(func)
    if name in _DESCRIBE or name in ("requires_grad_", "requires_grad=", "grad="):
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)
    operands = [each for each in _tensors((args, kwargs)) if isinstance(each, Weight | Alias)]
    aliases = {id(each): each.alias() if isinstance(each, Weight) else each for each in operands}
    first = aliases.get(id(args[0])) if args else None
    if func in (torch.autograd.grad, torch.autograd.backward) and any(isinstance(each, Weight) for each in operands):
        raise next(iter(aliases.values())).link.layer._refusal("has no gradient for `weight`; ask for that of `values`")
    if first is not None and (name in _RESHAPE or name == "data="):
        new = args[1] if name == "data=" else None
        if new is None or (new.shape, new.dtype, new.device) != (first.shape, first.dtype, first.device):
            raise first.link.layer._refusal("can't give `weight` another shape, type, device or memory; use `to`")
        with torch.no_grad():
            first.copy_(new)
        return None

    plains = {key: alias.current() for key, alias in aliases.items()}
    versions = {key: plain._version for key, plain in plains.items()}
    # Fused optimizers write to their first operands without changing a version.
    written = {id(each) for each in _tensors(args[:1])} if name.startswith("_fused_") else set()
    plain_args, plain_kwargs = _mapped(lambda each: plains.get(id(each), each), (args, kwargs))
    result = func(*plain_args, **plain_kwargs)
    for key, plain in plains.items():
        if key in written or plain._version != versions[key]:
            aliases[key].link.write_back()

    def linked(tensor: Tensor) -> Tensor:
        for operand in operands:
            if tensor is plains[id(operand)]:
                return operand
            if (
                type(tensor) is Tensor
                and tensor.layout == torch.strided
                and _shares_memory(tensor, plains[id(operand)])
            ):
                return Alias.of(tensor, aliases[id(operand)].link)
        return tensor

    if name in ("numpy", "__array__") and not result.flags.owndata:
        # Nothing would show a write to it.
        result.flags.writeable = False
    return _mapped(linked, result)


def _shares_memory(a: Tensor, b: Tensor) -> bool:
    return a.untyped_storage() is b.untyped_storage()


def _gradient(weight: Weight) -> Tensor | None:
    layer, gradient = weight.layer, weight.layer._like().grad
    if gradient is None:
        return None

    def write(dense: Tensor) -> None:
        gradient.copy_(layer._gathered(dense))

    link = Link(layer, lambda: layer._scattered(gradient), write)
    return Alias.of(link.dense, link)


def _set_gradient(weight: Weight, dense: Tensor | None) -> None:
    weight.layer._like().grad = None if dense is None else weight.layer._gathered(dense)


def _set_requires_grad(weight: Weight, requires_grad: bool = True) -> Weight:
    (weight.layer._trained() if requires_grad else weight.layer._like()).requires_grad_(requires_grad)
    return weight


def _register_hook(weight: Weight, hook: Callable[[Tensor], Tensor | None]) -> Any:
    layer = weight.layer

    def on_values(gradient: Tensor) -> Tensor:
        dense = layer._scattered(gradient)
        changed = hook(dense)
        return layer._gathered(dense if changed is None else changed)

    return layer._trained().register_hook(on_values)


def _register_hook_after_accumulation(weight: Weight, hook: Callable[[Tensor], None]) -> Any:
    return weight.layer._trained().register_post_accumulate_grad_hook(lambda _: hook(weight))


# What belongs to the Parameter itself is passed on to `values`.
_AS_PARAMETER: dict[str, Callable[..., Any]] = {
    "grad": _gradient,
    "grad=": _set_gradient,
    "requires_grad": lambda weight: weight.layer._like().requires_grad,
    "requires_grad=": _set_requires_grad,
    "requires_grad_": _set_requires_grad,
    "retain_grad": lambda weight: None,
    "register_hook": _register_hook,
    "register_post_accumulate_grad_hook": _register_hook_after_accumulation,
}


class Parameters(dict[str, Any]):
    """A sparse layer's `_parameters`. Pruning, parametrizations and tying all replace `weight` there."""

    label = "the sparse layer"

    def __contains__(self, name: object) -> bool:
        return name == "weight" or super().__contains__(name)

    def __missing__(self, name: str) -> Any:
        self._check(name)
        raise KeyError(name)

    def __setitem__(self, name: str, value: Any) -> None:
        # `layer.weight += change` ends by putting the weight back.
        if not (name == "weight" and isinstance(value, Weight) and value.layer._parameters is self):
            self._check(name)
            super().__setitem__(name, value)

    def __delitem__(self, name: str) -> None:
        self._check(name)
        super().__delitem__(name)

    def _check(self, name: str) -> None:
        if name in ("weight", "weight_orig"):
            raise Error(
                f"{self.label} can't have its `weight` replaced, masked or parametrized. To prune it further, call "
                "spillway.torch.sparsify; to set its values, weight.copy_; otherwise, spillway.torch.densify first"
            )
