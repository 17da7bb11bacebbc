"""Keeps a dense copy of a layer's W, or of its gradient, in step with the layer."""

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from ._linear import SparseLayer

# Returns a test of whether the source is still as it was then.
Stamp = Callable[[], Callable[[], bool]]


class Link:
    """It ends where an alias of `nn.Linear`'s weight does: at a new type, device, Parameter or `data`."""

    def __init__(
        self, layer: "SparseLayer", read: Callable[[], Tensor], write: Callable[[Tensor], None], stamp: Stamp
    ) -> None:
        self.layer, self._read, self._write, self._stamp = layer, read, write, stamp
        self._identity, self._is_fresh = layer._identity(), stamp()
        # Even in inference mode it needs a version, which is what shows a write.
        is_recorded = torch.is_grad_enabled()
        with torch.inference_mode(False), torch.set_grad_enabled(is_recorded):
            dense = read()
            self.dense = dense if dense.requires_grad else dense.detach()
        _live.add(self)

    def holds(self) -> bool:
        like = self.layer._like()
        is_alike = like.dtype == self.dense.dtype and like.device == self.dense.device
        return is_alike and self.layer._identity() is self._identity

    def refresh(self) -> None:
        if self.holds() and not self._is_fresh():
            self.dense.detach().copy_(self._read().detach())
            self._is_fresh = self._stamp()

    def write_back(self) -> None:
        if self.holds():
            self._write(self.dense.detach())
            self._is_fresh = self._stamp()


_live: weakref.WeakSet[Link] = weakref.WeakSet()


def end_links(layer: "SparseLayer") -> None:
    """Each copy keeps the layer's present values."""
    for link in list(_live):
        if link._identity is layer._identity():
            link.refresh()
            link._identity = None
