"""Pruning a model in one call."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from . import _criteria, _dense, _distributed, _experts, _rwkv, _shares
from ._calibration import Calibration
from ._convert import make_sparse, move, pruned_places, set_block
from ._linear import SparseLayer
from ._magnitudes import largest_entries
from ._patterns import Distribution, checked_block, places_in
from ._report import LayerReport, Report
from ._state import Csr
from ._survey import Patterns, Tie, survey
from ._targets import Sparsity, Target, sparsity_of, targets_of

Method = Literal["magnitude", "wanda", "sparsegpt"]

_NAMES = {"magnitude": "magnitude", "wanda": "Wanda", "sparsegpt": "SparseGPT"}
# Past these, a trained language model's perplexity about doubles.
_HARMLESS = {"magnitude": 0.35, "wanda": 0.55, "sparsegpt": 0.6}


def _matrix_of(tie: Tie) -> Tensor:
    layer = tie.first
    w = layer._oriented(layer._dense_weight().detach()) if isinstance(layer, SparseLayer) else _dense.weight_of(layer)
    return w.float()


def _entries_of(tie: Tie) -> Tensor:
    layer = tie.first
    if isinstance(layer, SparseLayer):
        return layer._oriented(layer._scattered(torch.ones_like(layer.col_indices, dtype=torch.bool)))
    return _dense.kept(layer)


def _take(model: nn.Module, tie: Tie, pruned: _criteria.Pruned, block: tuple[int, int]) -> None:
    csr = Csr.at(places_in(pruned.mask), pruned.w)
    if not isinstance(tie.first, SparseLayer):
        make_sparse(model, tie, csr, block)
        return
    for layer in tie.modules:
        assert isinstance(layer, SparseLayer)
        layer._assign(csr)


def _by_magnitude(model: nn.Module, tie: Tie, target: Target, block: tuple[int, int]) -> None:
    set_block(tie, block)
    if target.group:
        _take(model, tie, _criteria.by_magnitude(_matrix_of(tie), _entries_of(tie), target), block)
    elif isinstance(tie.first, SparseLayer):
        if target.density < 1:
            move(tie, pruned_places(tie, target.density, block))
    elif block == (1, 1):
        make_sparse(model, tie, largest_entries(tie.first, target.density), block)
    else:
        make_sparse(model, tie, Csr.at(pruned_places(tie, target.density, block), _dense.weight_of(tie.first)), block)


def _with_inputs(
    model: nn.Module, tie: Tie, target: Target, block: tuple[int, int], method: Method, inputs: _criteria.Inputs
) -> tuple[str, float | None]:
    """How it was pruned, and its error."""
    before, fault = _matrix_of(tie), inputs.fault()
    # The update would spread them.
    if method == "sparsegpt" and not before.isfinite().all():
        fault = "its weight has Inf or NaN"
    if method == "magnitude" or fault:
        _by_magnitude(model, tie, target, block)
        how = "magnitude" + f", since {fault}" * (method != "magnitude")
    else:
        pruned = _criteria.CALIBRATED[method](before, _entries_of(tie), target, inputs)
        _take(model, tie, pruned, block)
        how = _NAMES[method] + f"; {pruned.remark}" * bool(pruned.remark)
    return f"it was pruned by {how}", None if fault else inputs.relative_error(before, _matrix_of(tie))


def _report_on(tie: Tie, reason: str, error: float | None) -> LayerReport:
    layer = tie.first
    is_sparse = isinstance(layer, SparseLayer)
    width = (layer._like() if isinstance(layer, SparseLayer) else _dense.parameter_of(layer, "weight")).element_size()
    now = dense_bytes = math.prod(tie.shape) * width
    if isinstance(layer, SparseLayer):
        now = layer.entries * (width + 4) + (layer.out_features + 1) * 4
    return LayerReport(", ".join(tie.layers), tie.shape, sparsity_of(tie), dense_bytes, now, is_sparse, reason, error)


def _caution(chosen: list[Tie], targets: dict[str, Target], method: Method) -> list[str]:
    """Before they are pruned."""
    if not any(1 - targets[tie.name].density > max(_HARMLESS[method], sparsity_of(tie) + 0.01) for tie in chosen):
        return []
    advice = "Check its quality, or train it afterwards"
    if method == "magnitude":
        advice = "Train it afterwards, or use method='sparsegpt' with calibration data"
    return [f"Pruning by {_NAMES[method]} past {_HARMLESS[method]:.0%} is likely to hurt a trained model. {advice}."]


@torch.inference_mode(False)
def sparsify(
    model: nn.Module,
    sparsity: Sparsity = None,
    *,
    method: Method = "magnitude",
    calibration: Any = None,
    include: Patterns = None,
    exclude: Patterns = None,
    block: Sequence[int] = (1, 1),
    distribution: Distribution = "uniform",
    force: bool = False,
    progress: bool = True,
) -> Report:
    """Prunes linear layers, 1x1 convolutions and experts, and swaps them for sparse ones. Make the optimizer afterwards.

    `sparsity` is a share, or like "2:4", or a dict of those by pattern. With None, the nonzeros and pruning masks that
    are there stay. "wanda" and "sparsegpt" need `calibration`: batches, each a tensor, or a tuple or dict of the model's
    arguments. A layer that would be no faster is left whole, unless `force` is set. Patterns are shell-style.
    """
    model, wrapper = _distributed.unwrap(model)
    block = checked_block(block)
    if method not in _NAMES:
        raise ValueError(f"the method must be 'magnitude', 'wanda' or 'sparsegpt', not {method!r}")
    if method != "magnitude" and (calibration is None or sparsity is None):
        raise ValueError(f"method={method!r} needs a sparsity, and calibration: some batches of the model's inputs")
    with _distributed.rebuilding(model, wrapper), _experts.unstacked(model):
        ties = survey(model, include, exclude)
        targets = targets_of(ties, sparsity, distribution, force)
        if block != (1, 1) and (method != "magnitude" or any(target.group for target in targets.values())):
            raise ValueError("whole blocks can be pruned only by magnitude, and not to N:M")
        chosen = [tie for tie in ties if tie.name in targets]
        notes = _caution(chosen, targets, method)
        outcomes: dict[str, tuple[str, float | None]] = {}
        if calibration is None:
            arithmetic = _shares.estimated_multiply_adds(model)
            if any(isinstance(module, (nn.Conv1d, nn.Conv2d, nn.Conv3d)) for module in model.modules()):
                notes.append("That counts each convolution at one pixel. With calibration data, it is measured.")
            for tie in chosen:
                _by_magnitude(model, tie, targets[tie.name], block)
        else:
            run = Calibration(model, chosen, calibration, progress)
            arithmetic = dict(run.multiply_adds)
            for tie, inputs in run.layers():
                with torch.autocast(tie.device.type, enabled=False):
                    outcomes[tie.name] = _with_inputs(model, tie, targets[tie.name], block, method, inputs)
            _rwkv.undo_rescaling(model)
        usual = "it has zeros or a mask" if sparsity is None else "it was pruned by magnitude"
        layers = tuple(_report_on(tie, *outcomes.get(tie.name, (tie.obstacle or usual, None))) for tie in ties)
        sparse = [tie for tie in ties if isinstance(tie.first, SparseLayer)]
        shares = _shares.share_of_parameters(model, sparse), _shares.share_of_arithmetic(arithmetic, sparse)
    return Report(layers, *shares, tuple(reversed(notes)))
