"""A sparse layer's W in a checkpoint.

It is the dense layer's `weight`, so that any program can load it. An entry whose value is zero is written as -0.0,
which is all that tells it from a place with no entry. The compact form has `KEYS` in place of `weight`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._sparse import Error
from ._native import pattern_of
from ._patterns import checked_block, indices_of
from ._values import check_pattern

KEYS = ("values", "crow_indices", "col_indices", "dimensions")

# In the metadata that PyTorch keeps beside a state_dict, a sparse layer has its count of entries and its block here.
LAYOUT = "sparse_layout"


class Csr(NamedTuple):
    values: Tensor
    crow_indices: Tensor
    col_indices: Tensor

    @staticmethod
    def at(places: Tensor, w: Tensor) -> "Csr":
        """Of a dense [out, in]. The sum turns -0.0 into 0."""
        return Csr(w.detach().flatten()[places] + 0, *indices_of(places, (w.shape[0], w.shape[1])))


def checked_csr(values: Tensor, crow_indices: Tensor, col_indices: Tensor, in_features: int) -> Csr:
    """With int32 indices."""
    for name, indices in ("crow_indices", crow_indices), ("col_indices", col_indices):
        if indices.dtype not in (torch.int32, torch.int64) or indices.dim() != 1:
            raise Error(f"{name} must be int32 or int64, with one dimension")
        if not torch.equal(indices.int(), indices):
            raise Error(f"{name} has a value that is out of range")
    if not values.is_floating_point() or values.shape != col_indices.shape:
        raise Error(f"values must be a float for each of the {col_indices.numel()} entries")
    csr = Csr(values, crow_indices.int(), col_indices.int())
    pattern_of(csr.crow_indices, csr.col_indices, in_features)
    return csr


def is_too_large_to_be_dense(shape: tuple[int, int], entries: int) -> bool:
    """No pruned model has such a layer, and its dense W might not fit in memory."""
    return math.prod(shape) > max(2**28, min(100 * entries, 2**33))


def check_tensor(key: str, found: Any, shape: Sequence[int] | None = None) -> None:
    """That it can be copied into a tensor of that shape."""
    if not isinstance(found, Tensor):
        raise Error(f"{key} is a {type(found).__name__}, not a tensor")
    if found.is_meta or found.is_quantized or found.is_nested or found.layout != torch.strided:
        raise Error(f"{key} must be a plain tensor that has values")
    if shape is not None and list(found.shape) != list(shape):
        raise Error(f"{key} is {list(found.shape)} in the checkpoint, but {list(shape)} in the model")


def check_weight(key: str, found: Any, shape: Sequence[int]) -> None:
    check_tensor(key, found, shape)
    if not found.is_floating_point():
        raise Error(f"{key} must be of floats, not {found.dtype}")


def no_weight() -> Tensor:
    """For the compact form. With no `weight` at all, a loader that is not strict would leave a dense layer random."""
    return torch.empty(0, device="cpu")


def is_compact(state: Mapping[str, Any], prefix: str) -> bool:
    return any(prefix + key in state for key in KEYS)


def read_compact(state: Mapping[str, Any], prefix: str, shape: tuple[int, int]) -> tuple[Csr, tuple[int, int]]:
    """W and its block, for a layer of that [out, in]."""
    try:
        if lacking := [key for key in KEYS if prefix + key not in state]:
            raise Error(f"the checkpoint lacks {', '.join(lacking)}")
        for key in KEYS:
            check_tensor(key, state[prefix + key])
        values, crow_indices, col_indices, dimensions = (state[prefix + key] for key in KEYS)
        if dimensions.shape != (4,) or dimensions.is_floating_point() or dimensions.max() >= 2**31:
            raise Error("dimensions must be four integers under 2^31")
        if dimensions[:2].tolist() != list(shape) or crow_indices.numel() != shape[0] + 1:
            found = f"{dimensions[:2].tolist()} with {crow_indices.numel()} crow_indices"
            raise Error(f"W is {found} in the checkpoint, but {list(shape)} in the model")
        csr = checked_csr(values, crow_indices, col_indices, shape[1])
        check_pattern(values.detach(), csr.crow_indices, csr.col_indices)
        return csr, checked_block(dimensions[2:].tolist())
    except ValueError as error:
        raise Error(f"{prefix[:-1] or 'the layer'}: {error}") from None


def with_signed_zeros(values: Tensor) -> Tensor:
    return values.masked_fill(values == 0, -0.0)


def mask_of_entries(w: Tensor, expected: int | None) -> Tensor:
    """Where a dense W has entries.

    A product with a pruning mask has -0.0 too, in about half of its zeros. So they are entries only if that gives
    the `expected` count, or if they are under a third of the zeros.
    """
    nonzero = w != 0
    signed = nonzero | w.signbit()
    fewest, most = int(nonzero.count_nonzero()), int(signed.count_nonzero())
    are_few = fewest != expected and 3 * (most - fewest) < w.numel() - fewest
    return signed if most == expected or are_few else nonzero


def block_of(mask: Tensor) -> tuple[int, int]:
    """The largest block that the mask is made of."""

    def side(lines: Tensor) -> int:
        return math.gcd(*((lines[1:] != lines[:-1]).any(1).nonzero().flatten() + 1).tolist()) or 1

    return side(mask), side(mask.T)
