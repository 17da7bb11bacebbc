"""Which entries of one dense W to keep, given the inputs that its layer has seen.

Wanda is from Sun et al., "A Simple and Effective Pruning Approach for Large Language Models" (2024), and SparseGPT from
Frantar and Alistarh, "SparseGPT: Massive Language Models Can Be Accurately Pruned in One-Shot" (2023).
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ._patterns import largest
from ._targets import Target

# SparseGPT chooses its entries for this many columns at a time, and puts off their effect on the later ones.
_PANEL_COLUMNS = 128
# Shares of the Hessian's mean diagonal. The first is the paper's, and the others serve where that fails.
_DAMPINGS = 0.01, 0.1, 1.0


class Inputs:
    """XᵀX over a layer's samples. It is the Hessian of each output's squared error, but for a factor."""

    def __init__(self, features: int, device: torch.device) -> None:
        self.hessian = torch.zeros(features, features, dtype=torch.float32, device=device)
        self.samples = 0

    def add(self, x: Tensor) -> None:
        x = x.reshape(-1, len(self.hessian)).float()
        self.hessian.addmm_(x.T, x)
        self.samples += len(x)

    def fault(self) -> str:
        """Why they say nothing of the layer, if so."""
        if self.samples == 0:
            return "it saw no data"
        total = float(self.hessian.trace())
        return "its inputs had Inf or NaN" if not math.isfinite(total) else "its inputs were all zero" * (total == 0)

    def relative_error(self, before: Tensor, after: Tensor) -> float:
        """The norm of the change in the outputs, over that of the outputs. The bias is in neither."""
        change, whole = (float(((w @ self.hessian) * w).sum()) for w in (after - before, before))
        return math.sqrt(max(change, 0) / whole) if whole != 0 else 0


class Pruned(NamedTuple):
    """`w` counts only where `mask` is set."""

    w: Tensor
    mask: Tensor
    remark: str = ""


def _scores(magnitudes: Tensor, allowed: Tensor) -> Tensor:
    """NaN counts as the largest, as it does in pruning by magnitude."""
    return magnitudes.nan_to_num(math.inf).masked_fill_(~allowed, -1)


def _largest_in_rows(scores: Tensor, target: Target) -> Tensor:
    """The target's share of each row, or of each of its groups. A short last group keeps as many as the others."""
    rows, columns = scores.shape
    width = target.group or columns
    groups = torch.nn.functional.pad(scores, (0, -columns % width), value=-2).view(rows, -1, width)
    chosen = groups.topk(round(target.density * width), sorted=False).indices
    return torch.zeros_like(groups, dtype=torch.bool).scatter_(2, chosen, True).view(rows, -1)[:, :columns]


def _made_up(target: Target, allowed: Tensor, sizes: Tensor) -> Target:
    """Parts of W, of those sizes, each keep one share. Where some have too few entries left, the others keep more."""
    allowed, sizes = allowed.cpu().double(), sizes.double()
    if target.group or bool((allowed >= target.density * sizes).all()):
        return target
    low, high = target.density, 1.0
    for _ in range(30):
        middle = (low + high) / 2
        is_short = allowed.minimum(middle * sizes).sum() < target.density * sizes.sum()
        low, high = (middle, high) if is_short else (low, middle)
    return Target(high)


def by_magnitude(w: Tensor, allowed: Tensor, target: Target) -> Pruned:
    return Pruned(w, _largest_in_rows(_scores(w.abs(), allowed), target) & allowed)


def by_wanda(w: Tensor, allowed: Tensor, target: Target, inputs: Inputs) -> Pruned:
    """Each row keeps the weights that are largest when multiplied by the norm of their input."""
    target = _made_up(target, allowed.sum(1), torch.full((len(w),), w.shape[1], device="cpu"))
    return Pruned(w, _largest_in_rows(_scores(w.abs() * inputs.hessian.diagonal().sqrt(), allowed), target) & allowed)


def _inverse_factor(inputs: Inputs) -> tuple[Tensor, str]:
    """The upper triangular U whose UᵀU is the inverse of the damped Hessian."""
    # With rows and columns reversed, the inverse of a Cholesky factor is U, so the Hessian need not be inverted.
    reversed_hessian = (inputs.hessian / inputs.hessian.diagonal().mean()).flip(0, 1)
    is_singular = inputs.samples < len(reversed_hessian) or bool(torch.linalg.cholesky_ex(reversed_hessian).info)
    diagonal = reversed_hessian.diagonal().clone()
    for damping in _DAMPINGS:
        reversed_hessian.diagonal().copy_(diagonal + damping)
        factor, failure = torch.linalg.cholesky_ex(reversed_hessian)
        if not failure:
            break
    identity = torch.eye(len(factor), dtype=factor.dtype, device=factor.device)
    remark = f"its Hessian, from {inputs.samples:,} samples, was singular, and was damped by {damping:.0%}"
    return torch.linalg.solve_triangular(factor, identity, upper=False).flip(0, 1), remark * is_singular


def by_sparsegpt(w: Tensor, allowed: Tensor, target: Target, inputs: Inputs) -> Pruned:
    """Goes through the columns in order, and has the later ones make up for what each loses."""
    factor, remark = _inverse_factor(inputs)
    panels = allowed.split(_PANEL_COLUMNS, 1)
    sizes = torch.tensor([each.numel() for each in panels], device="cpu")
    target = _made_up(target, torch.stack([each.count_nonzero() for each in panels]), sizes)
    # Transposed, so that a column is contiguous.
    columns, allowed = w.T.clone(memory_format=torch.contiguous_format), allowed.T
    mask, pivots = torch.empty_like(columns, dtype=torch.bool), factor.diagonal()[:, None]
    step = target.group or _PANEL_COLUMNS
    width = max(_PANEL_COLUMNS // step, 1) * step

    def choose(first: int) -> None:
        part = slice(first, first + step)
        scores = _scores((columns[part] / pivots[part]).abs_(), allowed[part])
        if target.group:
            mask[part] = _largest_in_rows(scores.T, target).T
        else:
            before, after = (round(target.density * each * len(w)) for each in (first, first + len(scores)))
            mask[part].zero_().view(-1)[largest(scores.flatten(), after - before)] = True
        mask[part] &= allowed[part]

    for first in range(0, len(columns), width):
        end = min(first + width, len(columns))
        errors = torch.empty_like(columns[first:end])
        for column, error in enumerate(errors, first):
            if column % step == 0:
                choose(column)
            torch.div(columns[column], pivots[column], out=error).masked_fill_(mask[column], 0)
            columns[column + 1 : end].addr_(factor[column, column + 1 : end], error, alpha=-1)
        columns[end:].addmm_(factor[first:end, end:].T, errors, alpha=-1)
    return Pruned(columns.T, mask.T, remark)


CALIBRATED = {"wanda": by_wanda, "sparsegpt": by_sparsegpt}
