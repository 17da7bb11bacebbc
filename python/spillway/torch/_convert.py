"""Swapping a model's dense layers for sparse ones, and back."""

import math
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from . import _dense, _distributed
from ._linear import Csr, SparseLinear
from ._patterns import Distribution, Grid, carry, checked_block, densities, indices_of
from ._report import LayerReport, Report
from ._survey import Patterns, Tie, check_has_parent, survey, swap

Model = TypeVar("Model", bound=nn.Module)

# Short of these, dense float32 is about as fast on a CPU.
_LEAST_SPARSITY = 0.6
_LEAST_SIZE = 256 * 256


def choose(ties: list[Tie], sparsity: float | None, distribution: Distribution, force: bool) -> dict[str, float]:
    """The density of each layer that is to be sparse. The others get their obstacle."""
    for tie in ties:
        if not (tie.obstacle or force or isinstance(tie.first, SparseLinear)) and math.prod(tie.shape) < _LEAST_SIZE:
            tie.obstacle = "it is too small to be faster"
        if not tie.obstacle and _dense.is_dense(tie.first) and _sparsity_of(tie) == 1:
            tie.obstacle = "it is all zeros, and with no entries it could never learn"
    free = [tie for tie in ties if not tie.obstacle]
    chosen = {}
    for tie, density in zip(free, densities([tie.shape for tie in free], sparsity or 0, distribution)):
        if force or isinstance(tie.first, SparseLinear) or max(1 - density, _sparsity_of(tie)) >= _LEAST_SPARSITY:
            if _dense.is_dense(tie.first):
                check_has_parent(tie, "SparseLinear.from_dense")
            chosen[tie.name] = density
        else:
            tie.obstacle = f"under {_LEAST_SPARSITY:.0%} sparse, it would be no faster"
    return chosen


def make_sparse(model: nn.Module, tie: Tie, places: Tensor, block: tuple[int, int]) -> None:
    csr = Csr(_dense.weight_of(tie.first).flatten()[places], *indices_of(places, tie.shape))
    swap(model, tie, {layer: SparseLinear._in_place_of(layer, csr, block) for layer in tie.modules})


def move(tie: Tie, places: Tensor) -> None:
    """Gives sparse layers another pattern. New entries are zero."""
    assert isinstance(tie.first, SparseLinear)
    csr = Csr(carry(tie.first.values.detach(), tie.first._places(), places), *indices_of(places, tie.shape))
    for layer in tie.modules:
        assert isinstance(layer, SparseLinear)
        layer._assign(csr)


def set_block(tie: Tie, block: tuple[int, int]) -> None:
    """Layers that are already sparse keep their own, unless a larger one than 1x1 is asked for."""
    for layer in tie.modules:
        if isinstance(layer, SparseLinear) and block != (1, 1):
            layer.block = block


def pruned_places(tie: Tie, density: float, block: tuple[int, int]) -> Tensor:
    if isinstance(tie.first, SparseLinear):
        return tie.first._grid().pruned(tie.first._places(), tie.first.values, density)
    places = _dense.kept_places(tie.first)
    return Grid(tie.shape, block).pruned(places, _dense.weight_of(tie.first).flatten()[places], density)


def _sparsity_of(tie: Tie) -> float:
    if isinstance(tie.first, SparseLinear):
        return tie.first.sparsity
    weight = getattr(tie.first, "weight_mask", _dense.parameter_of(tie.first, "weight"))
    is_readable = type(weight) in (Tensor, nn.Parameter) and not weight.is_meta and weight.numel() > 0
    return 1 - int(weight.count_nonzero()) / weight.numel() if is_readable else 0


def _report_on(tie: Tie, reason: str) -> LayerReport:
    layer = tie.first
    is_sparse = isinstance(layer, SparseLinear)
    width = (layer._like() if isinstance(layer, SparseLinear) else _dense.parameter_of(layer, "weight")).element_size()
    now = dense_bytes = math.prod(tie.shape) * width
    if isinstance(layer, SparseLinear):
        now = layer.entries * (width + 4) + (layer.out_features + 1) * 4
    return LayerReport(", ".join(tie.layers), tie.shape, _sparsity_of(tie), dense_bytes, now, is_sparse, reason)


def sparsify(
    model: nn.Module,
    sparsity: float | None = None,
    *,
    include: Patterns = None,
    exclude: Patterns = None,
    block: Sequence[int] = (1, 1),
    distribution: Distribution = "uniform",
    force: bool = False,
) -> Report:
    """Swaps linear layers for SparseLinear, in place. Make the optimizer afterwards.

    It prunes by magnitude to `sparsity`, or with None, keeps the nonzeros and pruning masks that are there. A layer
    that would be no faster is left whole, unless `force` is set. `include` and `exclude` are shell-style patterns.
    """
    model, wrapper = _distributed.unwrap(model)
    block = checked_block(block)
    ties = survey(model, include, exclude)
    chosen = choose(ties, sparsity, distribution, force)
    reports = []
    with _distributed.rebuilding(wrapper):
        for tie in ties:
            reason = tie.obstacle or ("it has zeros or a mask" if sparsity is None else "it was pruned by magnitude")
            if tie.name in chosen:
                set_block(tie, block)
            if tie.name in chosen and not isinstance(tie.first, SparseLinear):
                make_sparse(model, tie, pruned_places(tie, chosen[tie.name], block), block)
            elif tie.name in chosen and sparsity is not None:
                move(tie, pruned_places(tie, chosen[tie.name], block))
            reports.append(_report_on(tie, reason))
    return Report(tuple(reports))


def _dense_again(layer: SparseLinear) -> nn.Module:
    linear = layer.to_dense()
    if layer._conv1d is None:
        return linear
    with torch.device("meta"):
        conv1d = layer._conv1d(layer.out_features, layer.in_features)
    conv1d.weight, conv1d.bias = _dense.parameter_like(linear.weight, linear.weight.T), linear.bias
    return conv1d.train(layer.training)


def densify(model: Model) -> Model:
    """Swaps each SparseLinear for the kind of dense layer that it came from, in place."""
    inner, wrapper = _distributed.unwrap(model)
    with _distributed.rebuilding(wrapper):
        for tie in survey(inner):
            if layers := [layer for layer in tie.modules if isinstance(layer, SparseLinear)]:
                check_has_parent(tie, "to_dense")
                for layer in layers:
                    if layer.bias is not None and not hasattr(layer, "values"):
                        layer.bias.requires_grad_()  # it was frozen
                swap(inner, tie, {layer: _dense_again(layer) for layer in layers})
    return model
