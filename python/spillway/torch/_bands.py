"""The three passes by PyTorch's own product, on a band of W's rows at a time.

Tensor cores beat sparse kernels at many tokens, by more than it costs to unpack W. The operands have two dimensions.
Each product is given its `out`, which keeps autocast out of it.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

# Takes the first row's number and the band, and fills the band or reads it.
Rows = Callable[[int, Tensor], None]

# A band should still be in the cache when the product reads it. On a CPU, this is for each thread.
_BAND_BYTES = {"cpu": 2**20, "cuda": 2**25}


def _bands(like: Tensor, dtype: torch.dtype, shape: tuple[int, int], scale: int = 1) -> Iterator[tuple[slice, Tensor]]:
    rows, columns = shape
    size = _BAND_BYTES[like.device.type] * scale * (1 if like.is_cuda else torch.get_num_threads())
    height = max(size // (columns * dtype.itemsize) // 64 * 64, 256)
    scratch = like.new_empty((min(height, rows), columns), dtype=dtype)
    for first in range(0, rows, height):
        yield slice(first, first + height), scratch[: rows - first]


def _product_in_float32(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    if a.is_cuda and a.dtype != torch.float32:
        return torch.mm(a, b, out_dtype=torch.float32, out=out)
    return torch.mm(a.float(), b.float(), out=out)


def forward(x: Tensor, unpack: Rows, bias: Tensor | None, y: Tensor) -> None:
    bias = None if bias is None else bias.to(x.dtype)
    for rows, band in _bands(x, x.dtype, (y.shape[1], x.shape[1])):
        unpack(rows.start, band)
        if bias is None:
            torch.mm(x, band.T, out=y[:, rows])
        else:
            torch.addmm(bias[rows], x, band.T, out=y[:, rows])


def grad_input(dy: Tensor, unpack: Rows, dx: Tensor) -> None:
    """The bands' results are added up in float32, which costs a pass over dX each, so the bands are tall."""
    total = None
    for rows, band in _bands(dy, dy.dtype, (dy.shape[1], dx.shape[1]), 4):
        unpack(rows.start, band)
        if len(band) == dy.shape[1]:
            torch.mm(dy, band, out=dx)
            return
        part = _product_in_float32(dy[:, rows], band, torch.empty_like(dx, dtype=torch.float32))
        total = part if total is None else total.add_(part)
    assert total is not None
    dx.copy_(total)


def grad_values(x: Tensor, dy: Tensor, sample: Rows) -> None:
    for rows, band in _bands(x, torch.float32, (dy.shape[1], x.shape[1])):
        sample(rows.start, _product_in_float32(dy[:, rows].T, x, band))
