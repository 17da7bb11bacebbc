"""Pruning a dense layer by magnitude, a few rows at a time, so that it takes little memory beside the result."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from . import _dense
from ._state import Csr

_ELEMENTS_AT_ONCE = 2**17
_DIGITS = 2**16


def _pieces(linear: nn.Module) -> Iterator[tuple[Tensor, Tensor]]:
    """Some rows of W, and a key for each element. Keys rise with magnitude, to NaN's, and are -1 off the pattern."""
    weight, mask = _dense.parameter_of(linear, "weight").detach(), getattr(linear, "weight_mask", None)
    weight, mask = _dense.as_matrix(linear, weight), None if mask is None else _dense.as_matrix(linear, mask)
    height = max(_ELEMENTS_AT_ONCE // weight.shape[1], 1)
    for first in range(0, weight.shape[0], height):
        rows = weight[first : first + height]
        factors = rows if mask is None else mask[first : first + height]
        rows = rows if mask is None else rows * factors
        # The bits of floats that are not negative are in the order of their values.
        keys = rows.float().abs().nan_to_num_(math.inf).contiguous().view(torch.int32)
        yield rows, keys.masked_fill_(factors == 0, -1)


def _cut(counts: Tensor, wanted: int) -> tuple[int, int]:
    """The least digit among the `wanted` largest, and how many of them have it."""
    at_least = counts.flip(0).cumsum(0).flip(0)
    digit = int((at_least >= wanted).sum()) - 1
    return digit, wanted - int(at_least[digit] - counts[digit])


def _count_digits(digits: Iterator[Tensor]) -> Tensor:
    """Of those from 0 up to `_DIGITS`."""
    counts = torch.zeros(_DIGITS + 2, dtype=torch.int64, device="cpu")
    for each in digits:
        counts += torch.bincount(each.flatten().clamp_(-1, _DIGITS).add_(1), minlength=_DIGITS + 2).cpu()
    return counts[1:-1]


def largest_entries(linear: nn.Module, density: float) -> Csr:
    """At most that share of W, from its nonzeros or what its mask keeps. Of equals, the earlier are taken."""
    like, (height, width) = _dense.parameter_of(linear, "weight"), _dense.shape_of(linear)
    # The least key that stays is found half of its bits at a time.
    counts = _count_digits(keys >> 16 for _, keys in _pieces(linear))
    total = min(round(density * (height * width)), int(counts.sum()))
    high, equals = _cut(counts, total) if total > 0 else (_DIGITS // 2 - 1, 0)
    low = 0
    if total > 0:
        low, equals = _cut(_count_digits(keys - (high << 16) for _, keys in _pieces(linear)), equals)
    least = (high << 16) + low

    values = torch.empty(total, dtype=like.dtype, device=like.device)
    col_indices = torch.empty(total, dtype=torch.int32, device=like.device)
    crow_indices = col_indices.new_zeros(height + 1)
    row = entry = 0
    for rows, keys in _pieces(linear):
        taken = keys > least
        if equals > 0:
            ties = (keys == least).flatten().nonzero().squeeze(1)[:equals]
            taken.view(-1)[ties] = True
            equals -= ties.numel()
        places = taken.flatten().nonzero().squeeze(1)
        # The sum turns -0.0 into 0.
        values[entry : entry + places.numel()] = rows.flatten()[places] + 0
        col_indices[entry : entry + places.numel()] = places % width
        crow_indices[row + 1 : row + 1 + len(rows)] = taken.sum(1).cumsum(0) + entry
        row, entry = row + len(rows), entry + places.numel()
    return Csr(values, crow_indices, col_indices)
