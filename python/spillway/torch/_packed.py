"""A frozen layer's W, and the operator through which graphs and autograd reach it."""

import functools
import itertools
import os
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack, to_dlpack  # type: ignore[attr-defined]

from .. import _sparse
from . import _bands, _graphs
from ._inputs import is_plain, needs_dense_product
from ._library import define_autocast, define_composite, define_operator
from ._native import (
    TYPES,
    as_matrix,
    check_samples,
    device_of,
    floats,
    pattern_of,
    place_of,
    samples,
    sum_over_samples,
    with_features,
)
from ._patterns import indices_of, places_of, scattered
from ._routes import DENSE, Kind, run_fastest
from ._state import Csr

# On a CPU, below this a call is too short to be worth asking whether a dense product would be faster.
_FEWEST_DENSE_OUTPUTS = 4096
WEIGHT_TYPES = torch.float32, torch.float16, torch.bfloat16, torch.int8


class Format(NamedTuple):
    """What W is rounded to, where that is not its values' own type."""

    dtype: torch.dtype
    scale_columns: int = 0


def _note_fork() -> None:
    global _is_forked_child
    _is_forked_child = True


# In a forked child, PyTorch's own operators wait forever for the parent's OpenMP threads.
_is_forked_child = False
os.register_at_fork(after_in_child=_note_fork)


Function = TypeVar("Function")


def _untraced(function: Function) -> Function:
    """`torch.compiler.disable` loses the function's type."""
    return cast(Function, torch.compiler.disable(function))


class Packed:
    """Never changes, so copies and tied layers share it. On the meta device it has only its sizes."""

    # A compiled function may cast or load a frozen model, and must not trace this.
    @_untraced
    def __init__(
        self,
        csr: Csr,
        in_features: int,
        block: tuple[int, int],
        device: torch.device | None = None,
        format: Format | None = None,
    ) -> None:
        self.in_features, self.out_features = in_features, csr.crow_indices.numel() - 1
        self.entries, self.device, self.block = csr.values.numel(), device or csr.values.device, block
        own = csr.values.dtype if csr.values.dtype in TYPES else torch.float32
        self.format = format
        self.dtype, self.scale_columns = format or Format(own)
        if self.device.type != "meta":
            self.layer = _sparse.FrozenLayer(
                pattern_of(csr.crow_indices, csr.col_indices, in_features),
                device_of(self.device),
                block,
                samples(csr.values.detach().to("cpu", own).contiguous()),
                _sparse.WeightType[str(self.dtype).removeprefix("torch.")],
                self.scale_columns,
            )
        if self.device.type == "cuda":
            self.layer.upload(self.device.index, place_of(torch.empty(0, device=self.device)))
        percent = round(100 - 100 * self.entries / max(self.out_features * in_features, 1))
        self.kind = Kind("forward", (self.out_features, in_features), percent, block, self.dtype, self.device)
        # A graph names it by this number, which is the length of an empty tensor. A length need be no constant, so one
        # compiled graph serves every layer of a shape. And unlike a value or an address, it is known to the host and
        # never comes back, so `reduce-overhead` keeps a CUDA graph for each.
        self.number = next(_numbers)
        self.handle = torch.empty((self.number, 0), device=self.device)
        torch._dynamo.maybe_mark_dynamic(self.handle, 0)
        _by_handle[self.number] = self

    def on_host(self) -> Csr:
        return Csr(*map(torch.from_numpy, self.layer.unpack()))

    def unpack(self) -> Csr:
        if self.device.type == "meta":
            return Csr(*_empty_csr(self.entries, self.out_features, self.device))
        return Csr(*(each.to(self.device) for each in self.on_host()))

    @functools.cached_property
    def transposed(self) -> "Packed":
        """Its forward pass is the input's gradient. Only a layer that is asked for that holds this second copy."""
        values, crow_indices, col_indices = self.on_host()
        rows = places_of(crow_indices, col_indices, self.in_features) // max(self.in_features, 1)
        places, order = (col_indices.long() * self.out_features + rows).sort()
        csr = Csr(values[order], *indices_of(places, (self.in_features, self.out_features)))
        # An int8 row's scale does not suit a column.
        format = None if self.dtype == torch.int8 else Format(self.dtype)
        return Packed(csr, self.out_features, (self.block[1], self.block[0]), self.device, format)

    def forward(self, x: Tensor, bias: Tensor | None) -> Tensor:
        check_samples(x, self.in_features, self.device)
        if x.is_cuda:
            _graphs.note_use(self, x)
        outputs = x.numel() // max(self.in_features, 1) * self.out_features
        if outputs < (1 if x.is_cuda else _FEWEST_DENSE_OUTPUTS) or _is_forked_child or not self._has_dense_rows:
            return self.multiply(x, bias, with_features(x, self.out_features))
        return run_fastest(_Forward(self, bias), x)

    def multiply(self, x: Tensor, bias: Tensor | None, y: Tensor, schedule: str = "automatic") -> Tensor:
        """By the sparse kernels. `y` is contiguous, or has two dimensions."""
        self.layer.forward(samples(x), to_dlpack(y), bias if bias is None else floats(bias), place_of(x), schedule)
        return y

    @functools.cached_property
    def _has_dense_rows(self) -> bool:
        """A GPU's layer that is packed as in training would have to wait for the host to unpack them."""
        return self.entries > 0 and (self.device.type == "cpu" or self.layer.has_schedules())

    def __reduce__(self) -> tuple[Any, ...]:
        csr = self.unpack()
        values = csr.values.to(self.dtype if self.dtype in TYPES else torch.float32)
        return Packed, (csr._replace(values=values), self.in_features, self.block, None, self.format)

    def __deepcopy__(self, memo: Any) -> "Packed":
        return self


class _Forward(NamedTuple):
    packed: Packed
    bias: Tensor | None

    @property
    def kind(self) -> Kind:
        return self.packed.kind

    def routes(self, x: Tensor) -> Sequence[str]:
        return *(self.packed.layer.schedules(samples(x)) or ["automatic"]), DENSE

    def modelled(self, x: Tensor) -> str:
        layer = self.packed.layer
        if layer.dense_is_faster(samples(x)):
            return DENSE
        return layer.usual_schedule(samples(x)) if x.is_cuda else "automatic"

    def run(self, route: str, /, *operands: Tensor) -> Tensor:
        [x], layer = operands, self.packed.layer
        y = with_features(x, self.packed.out_features)
        if route != DENSE:
            return self.packed.multiply(x, self.bias, y, route)
        place = place_of(x)
        _bands.forward(
            as_matrix(x), lambda first, band: layer.dense_rows(first, samples(band), place), self.bias, as_matrix(y)
        )
        layer.mend(samples(x), samples(y), floats(self.bias), place)
        return y


# A compiler takes lengths that are equal to be one, so these are past those of any other tensor.
_numbers = itertools.count(2**32)
_by_handle: weakref.WeakValueDictionary[int, Packed] = weakref.WeakValueDictionary()

# An exported graph has W as a constant, which is packed on its first call and kept for as long as the constant lives.
_of_constants: weakref.WeakKeyDictionary[torch.UntypedStorage, dict[tuple[int, torch.device], Packed]]
_of_constants = weakref.WeakKeyDictionary()


def _packed_at(handle: Tensor) -> Packed:
    packed = _by_handle.get(len(handle))
    if packed is None:
        raise RuntimeError("this graph was traced from a frozen layer that is gone; torch.export makes one that lasts")
    return packed


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def constant_of(number: int) -> Tensor:
    """The offsets, the columns, the values' bits and W's format. A graph pays for each constant in every call."""
    packed = _by_handle[number]
    values, crow_indices, col_indices = packed.layer.unpack()
    format = np.array([WEIGHT_TYPES.index(packed.dtype), packed.scale_columns], np.int32)
    # Unlike from_numpy, this makes a tensor that the graph does not copy.
    return from_dlpack(np.concatenate([crow_indices, col_indices, values.view(np.int32), format]))


def _csr_in(constant: Tensor, out_features: int) -> Csr:
    col_indices, values = constant[out_features + 1 : -2].tensor_split(2)
    return Csr(values.view(torch.float32), constant[: out_features + 1], col_indices)


def _packed_from(constant: Tensor, dimensions: list[int], device: torch.device) -> Packed:
    known, key = _of_constants.setdefault(constant.untyped_storage(), {}), (int(constant.storage_offset()), device)
    packed = known.get(key)
    if packed is None:
        out_features, in_features, *block = dimensions
        weight_type, scale_columns = constant[-2:].tolist()
        csr, format = _csr_in(constant, out_features), Format(WEIGHT_TYPES[weight_type], scale_columns)
        packed = known[key] = Packed(csr, in_features, (block[0], block[1]), device, format)
    return packed


def _run(x: Tensor, bias: Tensor | None, w: Tensor, dimensions: list[int], transposed: bool) -> Tensor:
    """`w` is a handle or a constant."""
    packed = _packed_from(w, dimensions, x.device) if w.dim() == 1 else _packed_at(w)
    return (packed.transposed if transposed else packed).forward(x, bias)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *ctx.w, ctx.transposed = inputs[2:]


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    wants_x, wants_bias = ctx.needs_input_grad[:2]
    dx = _product(dy, None, *ctx.w, not ctx.transposed) if wants_x else None
    return dx, sum_over_samples(dy) if wants_bias else None, None, None, None


_product = define_operator(
    "frozen_product",
    "(Tensor x, Tensor? bias, Tensor w, int[4] dimensions, bool transposed) -> Tensor",
    _run,
    lambda x, bias, w, dimensions, transposed: x.new_empty((*x.shape[:-1], dimensions[transposed])),
    _backward,
    _save,
)
define_autocast(_product)


def _linear(x: Tensor, bias: Tensor | None, w: Tensor, dimensions: list[int]) -> Tensor:
    if is_plain(x, bias):
        return _run(x, bias, w, dimensions, False)
    if needs_dense_product(x):
        csr = _csr_in(w, dimensions[0]) if w.dim() == 1 else _packed_at(w).on_host()
        return torch.nn.functional.linear(x, scattered(*csr, dimensions[1]).to(x), bias)
    y: Tensor = _product(x, bias, w, dimensions, False)
    return y


frozen_linear = define_composite(
    "frozen_linear", "(Tensor x, Tensor? bias, Tensor w, int[4] dimensions) -> Tensor", _linear
)


@torch.library.custom_op("spillway::unpack", mutates_args=())
def unpack(handle: Tensor, entries: int, out_features: int, device: torch.device) -> list[Tensor]:
    return list(_packed_at(handle).unpack())


def _empty_csr(entries: int, out_features: int, device: torch.device) -> list[Tensor]:
    kinds = (entries, torch.float32), (out_features + 1, torch.int32), (entries, torch.int32)
    return [torch.empty(size, dtype=dtype, device=device) for size, dtype in kinds]


unpack.register_fake(lambda handle, *sizes: _empty_csr(*sizes))
