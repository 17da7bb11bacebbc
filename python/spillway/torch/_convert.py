"""Swapping a model's dense layers for sparse ones, and back."""

from typing import TypeVar

import torch
from torch import Tensor, nn

from . import _dense, _distributed, _experts
from ._frozen import Frozen
from ._linear import SparseLayer, SparseLinear
from ._patterns import Grid, carry, indices_of
from ._state import Csr
from ._survey import Tie, check_has_parent, survey, swap

Model = TypeVar("Model", bound=nn.Module)


def make_sparse(model: nn.Module, tie: Tie, csr: Csr, block: tuple[int, int]) -> None:
    swap(model, tie, {layer: SparseLinear._in_place_of(layer, csr, block) for layer in tie.modules})


def move(tie: Tie, places: Tensor) -> None:
    """Gives sparse layers another pattern. New entries are zero."""
    assert isinstance(tie.first, SparseLayer)
    tie.first._check_values()
    csr = Csr(carry(tie.first.values.detach(), tie.first._places(), places), *indices_of(places, tie.shape))
    for layer in tie.modules:
        assert isinstance(layer, SparseLayer)
        layer._assign(csr)


def set_block(tie: Tie, block: tuple[int, int]) -> None:
    """Layers that are already sparse keep their own, unless a larger one than 1x1 is asked for."""
    for layer in tie.modules:
        if isinstance(layer, SparseLayer) and block != (1, 1):
            layer.block = block


def pruned_places(tie: Tie, density: float, block: tuple[int, int]) -> Tensor:
    if isinstance(tie.first, SparseLayer):
        return tie.first._grid().pruned(tie.first._places(), tie.first.values, density)
    places = _dense.kept_places(tie.first)
    return Grid(tie.shape, block).pruned(places, _dense.weight_of(tie.first).flatten()[places], density)


def _dense_again(layer: SparseLayer) -> nn.Module:
    linear = layer.to_dense()
    if isinstance(linear, nn.Linear):
        linear.__class__ = layer._dense_kind
    if not layer.transposed:
        return linear
    from transformers.pytorch_utils import Conv1D

    with torch.device("meta"):
        conv1d: nn.Module = Conv1D(layer.out_features, layer.in_features)
    conv1d.weight, conv1d.bias = _dense.parameter_like(linear.weight, linear.weight.T), linear.bias
    return conv1d.train(layer.training)


def densify(model: Model) -> Model:
    """Swaps each SparseLinear for the kind of dense layer that it came from, in place."""
    inner, wrapper = _distributed.unwrap(model)
    with _distributed.rebuilding(inner, wrapper):
        for tie in survey(inner):
            if layers := [layer for layer in tie.modules if isinstance(layer, SparseLayer)]:
                check_has_parent(tie, "to_dense")
                for layer in layers:
                    if layer.bias is not None and isinstance(layer, Frozen):
                        layer.bias.requires_grad_()
                swap(inner, tie, {layer: _dense_again(layer) for layer in layers})
        _experts.restack_dense(inner)
    return model
