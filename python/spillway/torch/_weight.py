"""What a sparse layer gives to code that reads its `weight`."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

if TYPE_CHECKING:
    from ._linear import SparseLinear

_DESCRIBE = {"dtype", "device", "shape", "ndim", "layout", "requires_grad", "is_cuda", "is_cpu", "is_meta", "is_sparse"}
_DESCRIBE |= {"is_nested", "size", "dim", "numel", "element_size", "is_floating_point", "__len__"}
_WRITE = {"__setitem__", "__set__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__ipow__"}


class Weight(Tensor):
    """Becomes a dense W only when its values are used, and can't be written.

    PyTorch's fused paths step aside for such a tensor, so `nn.TransformerEncoderLayer` calls its sparse layers.
    """

    layer: "SparseLinear"

    @staticmethod
    def __new__(cls, layer: "SparseLinear", like: Tensor) -> "Weight":  # noqa: PYI034, since Python 3.10 has no Self
        shape = (layer.out_features, layer.in_features)
        weight: Weight = Tensor._make_wrapper_subclass(
            cls,
            shape[::-1] if layer.transposed else shape,
            dtype=like.dtype,
            device=like.device,
            requires_grad=like.requires_grad,
        )
        weight.layer = layer
        return weight

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if name == "data":
            return args[0]
        if name in _DESCRIBE:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        writes_first = name in _WRITE or (name.endswith("_") and not name.endswith("__"))
        written = [kwargs.get("out"), (args[:1] or kwargs) if writes_first else None]
        if any(isinstance(each, cls) for each in tree_leaves(written)):
            raise RuntimeError("a sparse layer's weight can only be read; change its `values`")
        return cls.__torch_dispatch__(func, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        args, kwargs = tree_map_only(cls, lambda weight: weight.layer._dense_weight(), (args, kwargs or {}))
        return func(*args, **kwargs)
