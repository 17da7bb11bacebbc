"""A frozen layer's W, and the operator through which graphs and autograd reach it."""

import functools
import uuid
import weakref
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .. import _sparse
from ._native import check_samples, define_autocast, device_of, floats, pattern_of, place_of, samples, sum_over_samples
from ._patterns import indices_of, places_of
from ._state import Csr


class Packed:
    """Never changes, so copies and tied layers share it. On the meta device it has only its sizes."""

    def __init__(
        self, csr: Csr, in_features: int, block: tuple[int, int], device: torch.device | None = None, number: int = 0
    ) -> None:
        self.in_features, self.out_features = in_features, csr.crow_indices.numel() - 1
        self.entries, self.device, self.block = csr.values.numel(), device or csr.values.device, block
        if self.device.type != "meta":
            pattern = pattern_of(csr.crow_indices, csr.col_indices, in_features)
            self.layer = _sparse.FrozenLayer(pattern, device_of(self.device), block, floats(csr.values.detach().cpu()))
        # A graph names it by this. A tensor is no constant, so one compiled graph serves every layer of a shape.
        self.handle = torch.tensor(number or uuid.uuid4().int >> 66, device="cpu")
        _by_handle.setdefault(int(self.handle), self)

    def on_host(self) -> Csr:
        # Unlike from_numpy, this makes no tensor that a traced graph would copy in every call.
        return Csr(*map(from_dlpack, self.layer.unpack()))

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
        return Packed(csr, self.out_features, (self.block[1], self.block[0]), self.device)

    def forward(self, x: Tensor, bias: Tensor | None) -> Tensor:
        check_samples(x, self.in_features, self.device)
        y = x.new_empty((*x.shape[:-1], self.out_features))
        self.layer.forward(samples(x), samples(y), floats(bias), place_of(x))
        return y

    def __reduce__(self) -> tuple[Any, ...]:
        return Packed, (self.unpack(), self.in_features, self.block)

    def __deepcopy__(self, memo: Any) -> "Packed":
        return self


_by_handle: weakref.WeakValueDictionary[int, Packed] = weakref.WeakValueDictionary()

# An exported graph has W as constants, which are packed on its first call and kept for as long as they live.
_of_constants: weakref.WeakKeyDictionary[torch.UntypedStorage, dict[tuple[int, torch.device], Packed]]
_of_constants = weakref.WeakKeyDictionary()


def _packed_at(handle: Tensor) -> Packed:
    packed = _by_handle.get(int(handle))
    if packed is None:
        raise RuntimeError("this graph was traced from a frozen layer that is gone; torch.export makes one that lasts")
    return packed


def _packed_from(handle: Tensor, csr: Csr, dimensions: list[int], device: torch.device) -> Packed:
    known, number = _of_constants.setdefault(csr.values.untyped_storage(), {}), int(handle)
    if (number, device) not in known:
        packed = _by_handle.get(number)
        if packed is None or packed.device != device:
            packed = Packed(csr, dimensions[1], (dimensions[2], dimensions[3]), device, number)
        known[number, device] = packed
    return known[number, device]


def _run(x: Tensor, bias: Tensor | None, transposed: bool, dimensions: list[int], handle: Tensor, *csr: Any) -> Tensor:
    packed = _packed_at(handle) if csr[0] is None else _packed_from(handle, Csr(*csr), dimensions, x.device)
    return (packed.transposed if transposed else packed).forward(x, bias)


def _fake(x: Tensor, bias: Tensor | None, transposed: bool, dimensions: list[int], *_: Any) -> Tensor:
    return x.new_empty((*x.shape[:-1], dimensions[transposed]))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.transposed, *ctx.w = inputs[2:]


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    wants_x, wants_bias = ctx.needs_input_grad[:2]
    dx = frozen_linear(dy, None, not ctx.transposed, *ctx.w) if wants_x else None
    return dx, sum_over_samples(dy) if wants_bias else None, *[None] * 6


torch.library.define(
    "spillway::frozen_linear",
    "(Tensor x, Tensor? bias, bool transposed, int[4] dimensions, Tensor handle, Tensor? values, Tensor? crow_indices, "
    "Tensor? col_indices) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag],
)
torch.library.impl("spillway::frozen_linear", "default", _run)
torch.library.register_fake("spillway::frozen_linear", _fake)
torch.library.register_autograd("spillway::frozen_linear", _backward, setup_context=_save)
frozen_linear = torch.ops.spillway.frozen_linear.default
define_autocast(frozen_linear)


@torch.library.custom_op("spillway::unpack", mutates_args=())
def unpack(handle: Tensor, entries: int, out_features: int, device: torch.device) -> list[Tensor]:
    return list(_packed_at(handle).unpack())


def _empty_csr(entries: int, out_features: int, device: torch.device) -> list[Tensor]:
    kinds = (entries, torch.float32), (out_features + 1, torch.int32), (entries, torch.int32)
    return [torch.empty(size, dtype=dtype, device=device) for size, dtype in kinds]


unpack.register_fake(lambda handle, *sizes: _empty_csr(*sizes))
