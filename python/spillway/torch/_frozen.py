"""Layers for inference, which hold W only as the forward pass reads it."""

import math
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn

from .._sparse import Error
from . import _graphs
from ._inputs import is_kept_in_a_graph, is_plain
from ._linear import SparseLayer, SparseLinear
from ._native import TYPES
from ._packed import WEIGHT_TYPES, Format, Packed, constant_of, frozen_linear, unpack
from ._state import Csr

Model = TypeVar("Model", bound=nn.Module)

# The name that a pickle of format 1 has for it.
_Packed = Packed

_SENTINEL = "frozen_weight"
_FLOAT16_OVERFLOW = 65520

# A change to one layer's W has to reach those that are tied to it.
_all_frozen: "weakref.WeakSet[Frozen]" = weakref.WeakSet()


class Frozen(SparseLayer):
    """What `freeze` makes of a sparse layer. It has no `values` or indices, and W has no gradient."""

    _packed: Packed
    _dtype: torch.dtype
    # Shared by tied layers alone, where `_packed` is by copies too.
    _tie: object

    @property
    def entries(self) -> int:
        return self._packed.entries

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._enlist()

    def _enlist(self) -> None:
        _all_frozen.add(self)
        # A loop that sets `requires_grad` on every Parameter can't reach W. It reaches this, and the next call raises.
        if _SENTINEL not in self._parameters:
            self.register_parameter(_SENTINEL, nn.Parameter(self._like(), requires_grad=False))

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        del destination[prefix + _SENTINEL]

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        super()._load_from_state_dict(state | {prefix + _SENTINEL: self._parameters[_SENTINEL]}, prefix, *rest)

    def forward(self, input: Tensor) -> Tensor:
        bias = self.bias
        if is_plain(input, bias) and not self._wants_training():
            return self._packed.forward(input, bias)
        return super().forward(input)

    def _wants_training(self) -> bool:
        return torch.is_grad_enabled() and self._parameters[_SENTINEL].requires_grad  # type: ignore[union-attr]

    def _product(self, x: Tensor) -> Tensor:
        packed, bias = self._packed, self.bias
        if self._wants_training():
            self._trained()
        w = constant_of(packed.number) if is_kept_in_a_graph(x) else packed.handle
        y: Tensor = frozen_linear(x, bias, w, [self.out_features, self.in_features, *self.block])
        return y

    def _csr(self) -> Csr:
        packed = self._packed
        if torch.compiler.is_dynamo_compiling():
            values, crow_indices, col_indices = unpack(packed.handle, packed.entries, self.out_features, packed.device)
        else:
            values, crow_indices, col_indices = packed.unpack()
        return Csr(values.to(self._dtype), crow_indices, col_indices)

    def _like(self) -> Tensor:
        return torch.empty(0, dtype=self._dtype, device=self._packed.device)

    def _trained(self) -> Tensor:
        raise self._refusal("is frozen, and its weight can't be trained. Leave its requires_grad off")

    def _identity(self) -> object:
        return self._tie

    def _stamp(self) -> Callable[[], bool]:
        packed = weakref.ref(self._packed)
        return lambda: self._packed is packed()

    def _write(self, weight: Tensor) -> None:
        super()._write(weight)
        format = self._packed.format
        if format and not weight.is_meta and not self._dense_weight().allclose(weight, 0, 0, equal_nan=True):
            warnings.warn(
                f"{self._label} is frozen as {format.dtype}, so what was written or merged into its weight has been "
                "rounded to that, which can lose a small change. Make the change before freezing",
                stacklevel=2,
            )

    def _check_no_graph(self) -> None:
        if _graphs.still_hold(self._packed):
            raise Error(
                f"{self._label} is frozen and in a CUDA graph, which would keep its old weight. {_graphs.REMEDY}"
            )

    def _check(self, csr: Csr) -> None:
        self._check_no_graph()
        check_range(self._label, csr.values.to(self._dtype), self._packed.format)

    def _assign(self, csr: Csr) -> None:
        self._check_no_graph()
        self._replace(csr._replace(values=csr.values.to(self._like())))

    def _replace(self, csr: Csr) -> None:
        values = csr.values
        if values.dtype not in TYPES and not values.is_meta and not values.float().to(values).equal(values):
            raise self._refusal(f"is frozen, and can't hold {values.dtype}. Cast the weight to float32")
        self._hold(_pack(self, csr, self._packed.format), values.dtype)

    def _hold(self, packed: Packed, dtype: torch.dtype) -> None:
        for layer in _all_frozen:
            if layer._tie is self._tie:
                layer._packed, layer._dtype = packed, dtype
                sentinel = layer.get_parameter(_SENTINEL)
                if (sentinel.dtype, sentinel.device) != (dtype, layer._like().device):
                    layer.register_parameter(_SENTINEL, nn.Parameter(layer._like(), sentinel.requires_grad))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        before = self._like()
        after = fn(before)
        if before.is_meta and not after.is_meta:
            # As after `to_empty`, W is whatever will be loaded.
            offsets = after.new_zeros(self.out_features + 1, dtype=torch.int32)
            self._replace(Csr(after, offsets, offsets[:0]))
        elif (after.dtype, after.device) != (before.dtype, before.device):
            # Rounding to a chosen format twice changes nothing, but rounding to the model's type in between would.
            # It goes by way of the host, where it takes several times the memory.
            csr = self._packed.unpack() if before.is_meta else self._packed.on_host()
            if self._packed.format and after.dtype in TYPES:
                self._hold(
                    _pack(self, csr._replace(values=csr.values.to(after.device)), self._packed.format), after.dtype
                )
            else:
                self._replace(csr._replace(values=csr.values.to(self._dtype).to(after)))
        return super()._apply(fn, recurse)


class FrozenLinear(Frozen, SparseLinear):  # type: ignore[override]
    pass


def _frozen_kind(layer: SparseLayer) -> type[Frozen]:
    if type(layer) is SparseLinear:
        return FrozenLinear
    if layer.transposed:
        from ._conv1d import FrozenConv1D, SparseConv1D

        if type(layer) is SparseConv1D:
            return FrozenConv1D
    if isinstance(layer, nn.Conv2d):
        from ._conv2d import FrozenConv2d, SparseConv2d

        if type(layer) is SparseConv2d:
            return FrozenConv2d
    raise Error(f"freezing would lose what {type(layer).__name__} adds to SparseLinear")


def check_range(label: str, values: Tensor, format: Format | None) -> None:
    if not format or format.dtype not in (torch.float16, torch.int8) or values.is_meta or values.numel() == 0:
        return
    least, most = map(float, values.detach().aminmax())
    is_finite = math.isfinite(least) and math.isfinite(most)
    if format.dtype == torch.int8 and not is_finite:
        raise Error(f"{label}: int8 can't hold the Inf or NaN in its weight")
    largest = max(-least, most) if is_finite else float(values.detach().nan_to_num(0, 0, 0).abs().max())
    if format.dtype == torch.float16 and largest >= _FLOAT16_OVERFLOW:
        raise Error(f"{label} has weights that are too large for float16. Freeze it as bfloat16")


def _pack(layer: SparseLayer, csr: Csr, format: Format | None) -> Packed:
    check_range(layer._label, csr.values, format)
    try:
        return Packed(csr, layer.in_features, layer.block, format=format)
    except Error as error:
        raise Error(f"{layer._label}: {error}") from None


def checked_format(dtype: torch.dtype | None, scale_columns: int) -> Format | None:
    if dtype not in (None, *WEIGHT_TYPES):
        raise Error(f"a frozen layer's weights can be float32, float16, bfloat16 or int8, not {dtype}")
    if not isinstance(scale_columns, int) or not 0 <= scale_columns < 2**31:
        raise Error(f"scale_columns must be 0, or a power of two from 32 to 2^30, not {scale_columns!r}")
    if scale_columns and dtype != torch.int8:
        raise Error("only int8 weights have scales, so scale_columns needs dtype=torch.int8")
    return None if dtype is None else Format(dtype, scale_columns)


def hold_packed(layers: Sequence[SparseLayer], packed: Packed) -> None:
    """Freezes layers that share one W, with this in its place."""
    shared = {"_packed": packed, "_dtype": layers[0].values.dtype, "_tie": object()}
    for layer in layers:
        kind = _frozen_kind(layer)
        vars(layer).update(shared)
        del layer.values, layer.crow_indices, layer.col_indices
        if layer._parameters.get("bias") is not None:
            layer.bias = nn.Parameter(layer.bias.detach().clone(), requires_grad=False)
        layer.__class__ = kind
        cast(Frozen, layer)._enlist()


def freeze(model: Model, dtype: torch.dtype | None = None, scale_columns: int = 0) -> Model:
    """Makes each SparseLinear one for inference, in place, and the model `eval`. Threads can then share it.

    A frozen layer has packed W once, so a call no longer checks for changes, and it drops all other copies. W is rounded
    to `dtype`, which may be `torch.int8`, with a scale for each row or for each `scale_columns` of its columns. The
    activations keep their own type.
    """
    format = checked_format(dtype, scale_columns)
    # All is packed before anything changes, so that an error leaves the model as it was.
    again = {each._tie: each for each in model.modules() if isinstance(each, Frozen)}
    repacked = {
        layer: _pack(layer, layer._packed.unpack(), format)
        for layer in again.values()
        if format not in (None, layer._packed.format)
    }
    sharers: dict[Tensor, list[SparseLayer]] = {}
    for layer in model.modules():
        if isinstance(layer, SparseLayer) and not isinstance(layer, Frozen):
            _frozen_kind(layer)
            if layer.values.dtype not in TYPES:
                raise Error(f"{layer._label} is {layer.values.dtype}. Cast it to float32 to freeze it")
            sharers.setdefault(layer.values, []).append(layer)
    found = [(layers, _pack(layers[0], layers[0]._csr(), format)) for layers in sharers.values()]
    for frozen, packed in repacked.items():
        frozen._hold(packed, frozen._dtype)
    for layers, packed in found:
        hold_packed(layers, packed)
    return model.eval()
