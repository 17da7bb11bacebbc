"""Layers for inference, which hold W only as the forward pass reads it."""

import uuid
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from .. import _sparse
from .._sparse import Error
from ._linear import Csr, SparseLinear, autocast, is_transformed
from ._native import check_samples, device_of, floats, pattern_of, place_of, samples

Model = TypeVar("Model", bound=nn.Module)

_REFUSAL = "a frozen layer can't be trained; load its state_dict into a model that is not frozen"


class _Packed:
    """Never changes, so copies and tied layers share it."""

    def __init__(self, csr: Csr, in_features: int, block: tuple[int, int]) -> None:
        self.in_features, self.out_features = in_features, csr.crow_indices.numel() - 1
        self.entries, self.device, self.block = csr.values.numel(), csr.values.device, block
        pattern = pattern_of(csr.crow_indices, csr.col_indices, in_features)
        self.layer = _sparse.FrozenLayer(pattern, device_of(self.device), block, floats(csr.values.detach().cpu()))
        # A compiled graph names it by this. A tensor is no constant, so one graph serves every layer of a shape.
        number = uuid.uuid4().int >> 66
        self.handle = torch.tensor(number, device="cpu")
        _by_handle[number] = self

    def unpack(self) -> Csr:
        return Csr(*(torch.from_numpy(array).to(self.device) for array in self.layer.unpack()))

    def forward(self, x: Tensor, bias: Tensor | None) -> Tensor:
        check_samples(x, self.in_features, self.device)
        y = x.new_empty((*x.shape[:-1], self.out_features))
        self.layer.forward(samples(x), samples(y), floats(bias), place_of(x))
        return y

    def __reduce__(self) -> tuple[Any, ...]:
        return _Packed, (self.unpack(), self.in_features, self.block)

    def __deepcopy__(self, memo: Any) -> "_Packed":
        return self


_by_handle: weakref.WeakValueDictionary[int, _Packed] = weakref.WeakValueDictionary()


def _packed_at(handle: Tensor) -> _Packed:
    packed = _by_handle.get(int(handle))
    if packed is None:
        raise RuntimeError("this graph was traced from a frozen layer that is gone; torch.export makes one that lasts")
    return packed


@torch.library.custom_op("spillway::frozen_linear", mutates_args=())
def _frozen_linear(x: Tensor, bias: Tensor | None, handle: Tensor, out_features: int) -> Tensor:
    return _packed_at(handle).forward(x, bias)


@torch.library.custom_op("spillway::unpack", mutates_args=())
def _unpack(handle: Tensor, entries: int, out_features: int, device: torch.device) -> list[Tensor]:
    return list(_packed_at(handle).unpack())


@_unpack.register_fake
def _(handle: Tensor, entries: int, out_features: int, device: torch.device) -> list[Tensor]:
    kinds = (entries, torch.float32), (out_features + 1, torch.int32), (entries, torch.int32)
    return [torch.empty(size, dtype=dtype, device=device) for size, dtype in kinds]


@torch.library.custom_op("spillway::frozen_linear_backward", mutates_args=())
def _refuse(dy: Tensor, in_features: int) -> Tensor:
    """An operator, so that it raises when a backward pass runs, and not when torch.compile traces one."""
    raise RuntimeError(_REFUSAL)


_frozen_linear.register_fake(lambda x, bias, handle, out_features: x.new_empty((*x.shape[:-1], out_features)))
_refuse.register_fake(lambda dy, in_features: dy.new_empty((*dy.shape[:-1], in_features)))
_frozen_linear.register_autograd(
    lambda ctx, dy: (_refuse(dy, ctx.in_features), None, None, None),
    setup_context=lambda ctx, inputs, output: setattr(ctx, "in_features", inputs[0].shape[-1]),
)


class FrozenLinear(SparseLinear):
    """What `freeze` makes of a SparseLinear. It has no `values` or indices, but its `state_dict` does."""

    _packed: _Packed
    _dtype: torch.dtype
    # Shared by tied layers alone, where `_packed` is by copies too.
    _tie: object

    def forward(self, x: Tensor) -> Tensor:
        x, bias = autocast(x), self._parameters["bias"]
        # The dispatcher would take as long as a small layer does.
        if _is_plain(x):
            return self._packed.forward(x, bias)
        if torch.compiler.is_exporting() or is_transformed():
            return super().forward(x)
        y: Tensor = _frozen_linear(x, None if bias is None else bias.detach(), self._packed.handle, self.out_features)
        return y

    def train(self, mode: bool = True) -> "FrozenLinear":
        if mode:
            raise RuntimeError(_REFUSAL)
        return super().train(False)

    @property
    def entries(self) -> int:
        return self._packed.entries

    def _csr(self) -> Csr:
        packed = self._packed
        if torch.compiler.is_dynamo_compiling():
            values, crow_indices, col_indices = _unpack(packed.handle, packed.entries, self.out_features, packed.device)
        else:
            values, crow_indices, col_indices = packed.unpack()
        return Csr(values.to(self._dtype), crow_indices, col_indices)

    def _like(self) -> Tensor:
        return torch.empty(0, dtype=self._dtype, device=self._packed.device)

    def _assign(self, csr: Csr) -> None:
        self._packed = _Packed(csr._replace(values=csr.values.to(self._like())), self.in_features, self.block)

    def _load(self, csr: Csr, block: tuple[int, int], prefix: str) -> None:
        self.block = block
        self._assign(csr)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        before = self._like()
        after = fn(before)
        if (after.dtype, after.device) != (before.dtype, before.device):
            csr = self._csr()
            self._packed = _Packed(csr._replace(values=csr.values.to(after)), self.in_features, self.block)
            self._dtype = after.dtype
        return super()._apply(fn, recurse)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + key: tensor for key, tensor in self._csr()._asdict().items()})
        super()._save_to_state_dict(destination, prefix, keep_vars)


def _is_plain(x: Tensor) -> bool:
    """Whether nothing traces, watches or differentiates what is done to it."""
    return not (
        torch.compiler.is_compiling()
        or type(x) is not Tensor
        or (x.requires_grad and torch.is_grad_enabled())
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._get_tracing_state() is not None
        or is_transformed()
    )


def freeze(model: Model) -> Model:
    """Makes each SparseLinear one for inference, in place, and the model `eval`. Threads can then share it.

    A frozen layer has packed W once, so a call no longer checks for changes, and it drops all other copies.
    """
    layers = [layer for layer in model.modules() if isinstance(layer, SparseLinear) and type(layer) is not FrozenLinear]
    if subclass := next((type(layer) for layer in layers if type(layer) is not SparseLinear), None):
        raise Error(f"freezing would lose what {subclass.__name__} adds to SparseLinear")
    shared: dict[Tensor, dict[str, object]] = {}
    for layer in layers:
        if layer.values not in shared:
            packed = _Packed(layer._csr(), layer.in_features, layer.block)
            shared[layer.values] = {"_packed": packed, "_dtype": layer.values.dtype, "_tie": object()}
    for layer in layers:
        vars(layer).update(shared[layer.values])
        del layer.values, layer.crow_indices, layer.col_indices
        if layer.bias is not None:
            layer.bias = nn.Parameter(layer.bias.detach().clone(), requires_grad=False)
        layer.__class__ = FrozenLinear
    return model.eval()
