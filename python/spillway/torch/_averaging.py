"""Makes PyTorch's `AveragedModel` average W, and not whichever entries have the same positions in `values`."""

import copy
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook
from torch.optim.swa_utils import AveragedModel

from .._sparse import Error
from ._frozen import Frozen
from ._linear import SparseLayer
from ._patterns import carry, indices_of
from ._state import Csr


def _sparse_layers(model: nn.Module) -> list[SparseLayer]:
    return [layer for layer in model.modules() if isinstance(layer, SparseLayer)]


def _values_on_one_pattern(average: SparseLayer, layer: SparseLayer, is_first: bool) -> Tensor:
    """Gives the average every entry that either has, and returns the layer's values at those."""
    ours, theirs = average._places(), layer._places().to(average.values.device)
    if torch.equal(ours, theirs):
        return layer.values
    places = theirs if is_first else torch.cat([ours, theirs]).unique()
    average._assign(Csr(carry(average.values.detach(), ours, places), *indices_of(places, average._grid().shape)))
    return carry(layer.values.detach(), theirs, places)


@contextmanager
def _without_indices(layers: list[SparseLayer]) -> Iterator[None]:
    buffers = [layer._buffers for layer in layers]
    for layer, own in zip(layers, buffers):
        layer._buffers = {key: each for key, each in own.items() if key not in Csr._fields}
    try:
        yield
    finally:
        for layer, own in zip(layers, buffers):
            layer._buffers = own


def _update(averaged: AveragedModel, model: nn.Module) -> None:
    averages, layers = _sparse_layers(averaged), _sparse_layers(model)
    for layer in *averages, *layers:
        if isinstance(layer, Frozen):
            raise layer._refusal("is frozen, and can't be averaged. Freeze it afterwards")
    if [layer._grid().shape for layer in averages] != [layer._grid().shape for layer in layers]:
        raise Error("the model and its average have other layers sparse. Make the AveragedModel after swapping them")
    is_first = bool(averaged.n_averaged == 0)
    aligned = {layer.values: _values_on_one_pattern(each, layer, is_first) for each, layer in zip(averages, layers)}
    indices = {id(each) for layer in layers for each in (layer.crow_indices, layer.col_indices)}
    stand_in: Any = copy.copy(model)
    stand_in.parameters = lambda: (aligned.get(each, each) for each in model.parameters())
    stand_in.buffers = lambda: (each for each in model.buffers() if id(each) not in indices)
    with _without_indices(averages):
        type(averaged).update_parameters(averaged, stand_in)


def _on_registration(parent: nn.Module, name: str, child: nn.Module | None) -> None:
    """AveragedModel has no hook of its own, but this sees it take its copy of the model."""
    if isinstance(parent, AveragedModel) and child is not None and _sparse_layers(child):
        parent.update_parameters = functools.partial(_update, parent)  # type: ignore[method-assign]


# Dynamo makes modules of its own, and would fail if it traced the hook on one that is half made.
register_module_module_registration_hook(torch.compiler.disable(_on_registration))
