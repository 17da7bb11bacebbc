"""A training layer's three passes, each by either of its routes, and the packed copies that they keep."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from .. import _sparse
from . import _bands, _graphs
from ._native import as_matrix, device_of, floats, host_indices, pattern_of, place_of, samples, with_features
from ._routes import DENSE, Kind, run_fastest

SPARSE = "sparse"


@dataclass
class Planned:
    """The library's layer for one pattern."""

    # The count of offsets, of entries and of inputs, and the block.
    sizes: tuple[int, int, int, list[int]]
    device: torch.device
    pattern: _sparse.Pattern
    layer: _sparse.CsrLayer

    def has(self, crow: Tensor, col: Tensor) -> bool:
        """A GPU compares the indices itself, in each pass, and is right even if they differ."""
        return not self.layer.is_stale() if col.is_cuda else self.pattern.equals(*host_indices(crow, col))


# By where col_indices lies. No version or address shows that a tensor has changed, so a call compares the indices.
_planned: weakref.WeakKeyDictionary[torch.UntypedStorage, dict[int, Planned]] = weakref.WeakKeyDictionary()


def planned_for(crow: Tensor, col: Tensor, in_features: int, block: list[int]) -> Planned:
    in_storage = _planned.setdefault(col.untyped_storage(), {})
    if col.is_cuda:
        _graphs.note_use(col.untyped_storage(), col)
    offset, sizes = int(col.storage_offset()), (crow.numel(), col.numel(), in_features, block)
    planned = in_storage.get(offset)
    if planned is None or planned.sizes != sizes or not planned.has(crow, col):
        pattern = pattern_of(crow, col, in_features)
        layer = _sparse.CsrLayer(pattern, device_of(col.device), (block[0], block[1]))
        planned = in_storage[offset] = Planned(sizes, col.device, pattern, layer)
    return planned


def planned_in_backward(crow: Tensor, col: Tensor, in_features: int, block: list[int]) -> Planned:
    """In a compiled model, a saved-tensor hook may have copied the indices. The forward pass's layer still serves."""
    if is_copy(col):
        sizes = crow.numel(), col.numel(), in_features, block
        for planned in [each for in_storage in list(_planned.values()) for each in in_storage.values()]:
            if (planned.sizes, planned.device) == (sizes, col.device) and planned.pattern.equals(
                *host_indices(crow, col)
            ):
                return planned
    return planned_for(crow, col, in_features, block)


def is_copy(col: Tensor) -> bool:
    return col.untyped_storage() not in _planned


def forget_plan(col: Tensor) -> None:
    _planned.get(col.untyped_storage(), {}).clear()


def drop_packed_copies() -> None:
    """Each layer packs its W again when it is next called."""
    for in_storage in list(_planned.values()):
        in_storage.clear()


class _Pass(ABC):
    work: str

    def __init__(self, planned: Planned, crow: Tensor, col: Tensor, values: Tensor | None = None) -> None:
        self.planned, self.layer = planned, planned.layer
        self.out_features, self.in_features = planned.sizes[0] - 1, planned.sizes[2]
        self.crow, self.col = crow.contiguous(), col.contiguous()
        self.values = None if values is None else values.float().contiguous()

    def __call__(self, *operands: Tensor) -> Tensor:
        if operands[0].numel() == 0 or self.col.numel() == 0:
            return self.run(SPARSE, *operands)
        return run_fastest(self, *operands)

    @property
    def kind(self) -> Kind:
        (_, entries, _, block), shape = self.planned.sizes, (self.out_features, self.in_features)
        percent = round(100 - 100 * entries / (shape[0] * shape[1]))
        return Kind(self.work, shape, percent, (block[0], block[1]), None, self.planned.device)

    def routes(self, x: Tensor) -> Sequence[str]:
        return SPARSE, DENSE

    def modelled(self, x: Tensor) -> str:
        return DENSE if x.is_cuda and self.layer.dense_is_faster(samples(x)) else SPARSE

    @abstractmethod
    def run(self, route: str, /, *operands: Tensor) -> Tensor: ...

    def _indices(self) -> tuple[object, object]:
        return to_dlpack(self.crow), to_dlpack(self.col)

    def _unpack(self, first: int, band: Tensor) -> None:
        self.layer.dense_rows(self._indices(), floats(self.values), first, samples(band), place_of(band))


class Forward(_Pass):
    work = "forward"

    def __init__(self, planned: Planned, crow: Tensor, col: Tensor, values: Tensor, bias: Tensor | None) -> None:
        super().__init__(planned, crow, col, values)
        self.bias = bias

    def run(self, route: str, /, *operands: Tensor) -> Tensor:
        [x] = operands
        y = with_features(x, self.out_features)
        if route == DENSE:
            _bands.forward(as_matrix(x), self._unpack, self.bias, as_matrix(y))
        finish = self.layer.mend_forward if route == DENSE else self.layer.forward
        finish(self._indices(), floats(self.values), samples(x), floats(self.bias), samples(y), place_of(x))
        return y


class GradInput(_Pass):
    work = "gradA"

    def run(self, route: str, /, *operands: Tensor) -> Tensor:
        [dy] = operands
        dx = with_features(dy, self.in_features)
        if route == DENSE:
            _bands.grad_input(as_matrix(dy), self._unpack, as_matrix(dx))
        finish = self.layer.mend_grad_a if route == DENSE else self.layer.grad_a
        finish(self._indices(), floats(self.values), samples(dy), samples(dx), place_of(dy))
        return dx


class GradValues(_Pass):
    work = "gradW"

    def run(self, route: str, /, *operands: Tensor) -> Tensor:
        x, dy = operands
        dw = x.new_empty(self.col.shape, dtype=torch.float32)

        def sample(first: int, band: Tensor) -> None:
            self.layer.sample_rows(self._indices(), first, samples(band), floats(dw), place_of(x))

        if route == DENSE:
            _bands.grad_values(as_matrix(x), as_matrix(dy), sample)
        else:
            self.layer.grad_w(self._indices(), samples(x), samples(dy), floats(dw), place_of(x))
        return dw
