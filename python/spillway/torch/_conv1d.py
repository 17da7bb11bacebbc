"""Sparse layers that pass for Hugging Face's `Conv1D`.

They can't be subclasses of `nn.Linear`, since tools such as peft tell from that which way round `weight` is.
"""

from torch import nn
from transformers.pytorch_utils import Conv1D

from ._frozen import Frozen, FrozenLinear
from ._linear import SparseLayer, SparseLinear


@SparseLinear.register
class SparseConv1D(SparseLayer, Conv1D):  # type: ignore[misc]
    transposed = True
    __repr__ = nn.Module.__repr__

    @property
    def nf(self) -> int:
        return self.out_features

    @property
    def nx(self) -> int:
        return self.in_features


class FrozenConv1D(Frozen, SparseConv1D):
    pass


KINDS: dict[type, type] = {SparseLinear: SparseConv1D, FrozenLinear: FrozenConv1D}
