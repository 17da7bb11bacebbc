"""A sparse layer's W as a dense tensor, for code that was written for `nn.Linear`.

Such code takes `weight`, its views and its entry in a `state_dict` for the layer's own memory. So each of these shows
the layer's present values, and what is written to one reaches the layer.
"""

import copy
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ._link import Link, end_links
from ._nests import mapped, tensors_in

if TYPE_CHECKING:
    from ._linear import SparseLayer

_DESCRIBE = {"dtype", "device", "shape", "ndim", "layout", "requires_grad", "is_cuda", "is_cpu", "is_meta", "is_sparse"}
_DESCRIBE |= {"is_nested", "size", "dim", "numel", "nelement", "element_size", "is_floating_point", "is_complex"}
_DESCRIBE |= {"is_leaf", "grad_fn", "retains_grad", "is_quantized", "__len__", "__hash__"}
_RESHAPING = "can't give `weight` another shape, type, device or memory. Use `to`"
_RESHAPE = {"set_", "resize_", "resize_as_", "t_", "transpose_", "squeeze_", "unsqueeze_", "as_strided_"}


def _name_of(func: Any) -> str:
    """A property's getter has the property's name, and its setter has "=" after that."""
    name: str = func.__name__
    return func.__self__.__name__ + "=" * (name == "__set__") if name in ("__get__", "__set__") else name


class Proxy(Tensor):
    """Operations on it run on `plain`. With no link, that has become a tensor of its own."""

    plain: Tensor
    link: Link | None = None

    def resolve(self) -> tuple[Tensor, Link | None]:
        if self.link is not None:
            self.link.refresh()
        return self.plain, self.link

    @property
    def _is_param(self) -> bool:
        """What `isinstance(tensor, nn.Parameter)` looks for."""
        return False

    @_is_param.setter
    def _is_param(self, _: bool) -> None:
        """`nn.Parameter(proxy)` sets it last. Another module's Parameter has to be an ordinary one."""
        plain = self.resolve()[0]
        torch.utils.swap_tensors(self, nn.Parameter(plain.detach().clone(), plain.requires_grad))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.resolve()[0].detach().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.resolve()[0].detach().clone()

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, first, kwargs = _name_of(func), args[0] if args else None, kwargs or {}
        if isinstance(first, Weight) and first._is_param and name in _AS_PARAMETER:
            return _AS_PARAMETER[name](first, *args[1:], **kwargs)
        if isinstance(first, Weight) and name in _DESCRIBE and first._is_param:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        if isinstance(first, Proxy) and name in _DESCRIBE:
            return func(first.plain, *args[1:], **kwargs)
        if isinstance(first, Weight) and name == "detach":
            return first.detached()
        if isinstance(first, Proxy) and name in ("requires_grad_", "requires_grad="):
            if (args[1] if len(args) > 1 else kwargs.get("requires_grad", True)) and not first.plain.requires_grad:
                first.plain, first.link = first.resolve()[0].clone(), None
            func(first.plain, *args[1:], **kwargs)
            return first
        return _run_on_dense(func, args, kwargs)


class Alias(Proxy):
    """A link's dense copy, or a view of it, with the same memory."""

    @staticmethod
    def of(plain: Tensor, link: Link | None) -> "Alias":
        with torch.inference_mode(False), torch.set_grad_enabled(plain.grad_fn is not None):
            alias = plain.as_subclass(Alias)
        alias.plain, alias.link = plain, link
        return alias


class Weight(Proxy):
    """Has no memory, and makes a dense W each time that its values are used.

    PyTorch's fused paths step aside for such a tensor, so `nn.TransformerEncoderLayer` calls its sparse layers.
    """

    layer: "SparseLayer"

    @staticmethod
    def __new__(cls, layer: "SparseLayer") -> "Weight":  # noqa: PYI034, since Python 3.10 has no Self
        like = layer._like()
        weight: Weight = Tensor._make_wrapper_subclass(
            cls, layer._weight_shape(), dtype=like.dtype, device=like.device, requires_grad=like.requires_grad
        )
        weight.layer = layer
        return weight

    @staticmethod
    def of(layer: "SparseLayer") -> "Weight":
        """The same object for as long as anything holds it, so that `is` works."""
        weight, like = _weights.get(id(layer)), layer._like()
        if weight is None or weight.dtype != like.dtype or weight.device != like.device:
            weight = _weights[id(layer)] = Weight(layer)
        return weight

    def resolve(self) -> tuple[Tensor, Link | None]:
        if not self._is_param:
            return super().resolve()
        link = Link(self.layer, self.layer._dense_weight, self.layer._write, self.layer._stamp)
        return link.dense, link

    def detached(self) -> "Weight":
        """`nn.Parameter` insists that this has the same class."""
        with torch.no_grad():
            plain, link = self.resolve()
            weight = Weight(self.layer)
        with torch._C.DisableTorchFunctionSubclass():
            weight.requires_grad = False
        weight.plain, weight.link = plain.detach(), link
        return weight

    @Proxy._is_param.getter  # type: ignore[attr-defined, untyped-decorator]
    def _is_param(self) -> bool:
        """Tools skip a layer whose weight is no Parameter."""
        return "plain" not in vars(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return Weight.of(copy.deepcopy(self.layer, memo)) if self._is_param else super().__deepcopy__(memo)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return _run_on_dense(func, args, kwargs or {})


# By the `id` of their layers, which they keep alive.
_weights: weakref.WeakValueDictionary[int, Weight] = weakref.WeakValueDictionary()


def _run_on_dense(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = _name_of(func)
    operands = {id(each): each for each in tensors_in((args, kwargs)) if isinstance(each, Proxy)}
    resolved = {key: each.resolve() for key, each in operands.items()}
    for key, (_, link) in resolved.items():
        if link is not None and func in (torch.autograd.grad, torch.autograd.backward) and operands[key]._is_param:
            raise link.layer._refusal("has no gradient for `weight`. Ask for that of `values`")
        if link is not None and args and args[0] is operands[key] and (name in _RESHAPE or name == "data="):
            raise link.layer._refusal(_RESHAPING)

    versions = {key: plain._version for key, (plain, _) in resolved.items()}
    # Fused optimizers, collectives and a few others write without changing a version.
    is_in_place = name.endswith("_") and not name.endswith("__")
    is_collective = (getattr(func, "__module__", "") or "").startswith("torch.distributed")
    written = set(map(id, tensors_in((args, kwargs) if is_collective else args[:1] if is_in_place else ())))
    plain_args, plain_kwargs = mapped(lambda each: resolved.get(id(each), (each,))[0], (args, kwargs))
    result = func(*plain_args, **plain_kwargs)
    for key, (plain, link) in resolved.items():
        if link is not None and (key in written or plain._version != versions[key]):
            link.write_back()

    def linked(tensor: Tensor) -> Tensor:
        for key, (plain, link) in resolved.items():
            if tensor is plain:
                return operands[key]
            if type(tensor) is Tensor and tensor.layout == torch.strided and _shares_memory(tensor, plain):
                return Alias.of(tensor, link)
        return tensor

    if name in ("numpy", "__array__") and not result.flags.owndata:
        # Nothing would show a write to it.
        result.flags.writeable = False
    return mapped(linked, result)


def _shares_memory(a: Tensor, b: Tensor) -> bool:
    return a.untyped_storage() is b.untyped_storage()


def _gradient(weight: Weight) -> Tensor | None:
    layer, gradient = weight.layer, weight.layer._like().grad
    if gradient is None:
        return None

    def write(dense: Tensor) -> None:
        gradient.copy_(layer._gathered(dense))

    link = Link(layer, lambda: layer._scattered(gradient), write, lambda: lambda: gradient is not layer._like().grad)
    return Alias.of(link.dense, link)


def _set_data(weight: Weight, new: Tensor) -> None:
    layer = weight.layer
    if (new.shape, new.dtype, new.device) != (weight.shape, weight.dtype, weight.device):
        raise layer._refusal(_RESHAPING)
    # `weight.data += change` ends by putting back what has just been written.
    link = new.link if isinstance(new, Proxy) else None
    if link is None or link.layer is not layer or not link.holds() or not new.equal(weight):
        values = new.detach().clone()
        end_links(layer)
        layer._write(values)


def _set_gradient(weight: Weight, dense: Tensor | None) -> None:
    weight.layer._like().grad = None if dense is None else weight.layer._gathered(dense)


def _set_requires_grad(weight: Weight, requires_grad: bool = True) -> Weight:
    (weight.layer._trained() if requires_grad else weight.layer._like()).requires_grad_(requires_grad)
    return weight


def _register_hook(weight: Weight, hook: Callable[[Tensor], Tensor | None]) -> Any:
    # A cycle through a tensor's hooks would never be collected.
    layer = weakref.proxy(weight.layer)

    def on_values(gradient: Tensor) -> Tensor:
        dense = layer._scattered(gradient)
        changed = hook(dense)
        gathered: Tensor = layer._gathered(dense if changed is None else changed)
        return gathered

    return layer._trained().register_hook(on_values)


def _register_hook_after_accumulation(weight: Weight, hook: Callable[[Tensor], None]) -> Any:
    layer = weakref.proxy(weight.layer)
    return layer._trained().register_post_accumulate_grad_hook(lambda _: hook(layer.weight))


# What belongs to the Parameter itself is passed on to `values`.
_AS_PARAMETER: dict[str, Callable[..., Any]] = {
    "data=": _set_data,
    "grad": _gradient,
    "grad=": _set_gradient,
    "requires_grad": lambda weight: weight.layer._like().requires_grad,
    "requires_grad=": _set_requires_grad,
    "requires_grad_": _set_requires_grad,
    "retain_grad": lambda weight: None,
    "register_hook": _register_hook,
    "register_post_accumulate_grad_hook": _register_hook_after_accumulation,
}
