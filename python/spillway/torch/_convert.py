"""Swapping a model's dense layers for sparse ones, and back."""

import math
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from . import _dense, _distributed
from ._frozen import Frozen
from ._linear import SparseLayer, SparseLinear
from ._magnitudes import largest_entries
from ._patterns import Distribution, Grid, carry, check_target, checked_block, erk_densities, indices_of
from ._report import LayerReport, Report
from ._state import Csr
from ._survey import Patterns, Tie, check_has_parent, survey, swap

Model = TypeVar("Model", bound=nn.Module)

# From these on, a frozen layer is smaller than a dense one on a CPU, and about as fast.
_LEAST_SPARSITY = 0.4
_LEAST_SIZE = 256 * 256


def _gains(tie: Tie, density: float) -> bool:
    # A layer that was pruned to the limit can be a little under it, since it has whole entries or blocks.
    return isinstance(tie.first, SparseLayer) or max(1 - density, _sparsity_of(tie)) >= _LEAST_SPARSITY - 0.005


def _erk(free: list[Tie], small: list[Tie], sparsity: float, force: bool) -> dict[str, float]:
    """A layer that would be no faster stays dense, and the others make up for it. Where that would cost them over half
    of their entries, it is pruned after all, or if it is too small to be, left out of the total."""

    def size(ties: list[Tie]) -> int:
        return sum(math.prod(tie.shape) for tie in ties)

    def shares(ties: list[Tie], entries: float) -> dict[str, float]:
        found = erk_densities([tie.shape for tie in ties], entries)
        return {tie.name: density for tie, density in zip(ties, found)}

    entries = (1 - sparsity) * size(free)
    least = 0.5 * (1 - sparsity)
    if entries - sparsity * size(small) >= least * size(free):
        entries -= sparsity * size(small)
    found = shares(free, entries)
    while not force and (slow := [tie for tie in free if not _gains(tie, found[tie.name])]):
        densest = max(slow, key=lambda tie: found[tie.name])
        rest, left = [tie for tie in free if tie is not densest], entries - size([densest])
        if left < least * size(rest):
            break
        free, entries, found = rest, left, shares(rest, left)
    return found


def choose(ties: list[Tie], sparsity: float | None, distribution: Distribution, force: bool) -> dict[str, float]:
    """The density of each layer that is to be sparse. The others get their obstacle."""
    check_target(sparsity or 0, distribution)
    small = []
    for tie in ties:
        if tie.obstacle or isinstance(tie.first, SparseLayer):
            continue
        if not force and math.prod(tie.shape) < _LEAST_SIZE:
            tie.obstacle = "it is too small to be faster"
            small.append(tie)
        elif _sparsity_of(tie) == 1:
            tie.obstacle = "it is all zeros, and with no entries it could never learn"
    free = [tie for tie in ties if not tie.obstacle]
    if distribution == "erk" and sparsity:
        chosen = _erk(free, small, sparsity, force)
    else:
        chosen = {tie.name: 1 - (sparsity or 0) for tie in free if force or _gains(tie, 1 - (sparsity or 0))}
    for tie in free:
        if tie.name not in chosen:
            tie.obstacle = f"under {_LEAST_SPARSITY:.0%} sparse, it would be no faster"
        elif not isinstance(tie.first, SparseLayer):
            check_has_parent(tie, "SparseLinear.from_dense")
    return chosen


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


def _pruned(tie: Tie, density: float, block: tuple[int, int]) -> Csr:
    """Of a dense layer."""
    if block == (1, 1):
        return largest_entries(tie.first, density)
    return Csr.at(pruned_places(tie, density, block), _dense.weight_of(tie.first))


def _sparsity_of(tie: Tie) -> float:
    if isinstance(tie.first, SparseLayer):
        return tie.first.sparsity
    weight = getattr(tie.first, "weight_mask", _dense.parameter_of(tie.first, "weight"))
    is_readable = type(weight) in (Tensor, nn.Parameter) and not weight.is_meta and weight.numel() > 0
    return 1 - int(weight.count_nonzero()) / weight.numel() if is_readable else 0


def _report_on(tie: Tie, reason: str) -> LayerReport:
    layer = tie.first
    is_sparse = isinstance(layer, SparseLayer)
    width = (layer._like() if isinstance(layer, SparseLayer) else _dense.parameter_of(layer, "weight")).element_size()
    now = dense_bytes = math.prod(tie.shape) * width
    if isinstance(layer, SparseLayer):
        now = layer.entries * (width + 4) + (layer.out_features + 1) * 4
    return LayerReport(", ".join(tie.layers), tie.shape, _sparsity_of(tie), dense_bytes, now, is_sparse, reason)


@torch.inference_mode(False)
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
    with _distributed.rebuilding(model, wrapper):
        for tie in ties:
            reason = tie.obstacle or ("it has zeros or a mask" if sparsity is None else "it was pruned by magnitude")
            if tie.name in chosen:
                set_block(tie, block)
            if tie.name in chosen and not isinstance(tie.first, SparseLayer):
                make_sparse(model, tie, _pruned(tie, chosen[tie.name], block), block)
            elif tie.name in chosen and sparsity is not None:
                move(tie, pruned_places(tie, chosen[tie.name], block))
            reports.append(_report_on(tie, reason))
    return Report(tuple(reports))


def _dense_again(layer: SparseLayer) -> nn.Module:
    linear = layer.to_dense()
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
    return model
