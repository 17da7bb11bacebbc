"""One sparse W as the tensors of a compact checkpoint. docs/internals/formats.md defines the format."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _sparse
from .._sparse import Error
from ._frozen import Frozen, checked_format
from ._linear import SparseLayer
from ._native import TYPES
from ._packed import Format
from ._patterns import checked_block, places_of
from ._state import Csr, checked_csr

_LARGEST_INT8 = 127


def _scales_per_row(columns: int, scale_columns: int) -> int:
    return -(-columns // scale_columns) if scale_columns else 1


def _scale_of_each(csr: Csr, columns: int, scale_columns: int) -> Tensor:
    """Its position among the scales."""
    groups = csr.col_indices // scale_columns if scale_columns else torch.zeros_like(csr.col_indices)
    return places_of(csr.crow_indices, groups, _scales_per_row(columns, scale_columns))


def _values_of(csr: Csr, columns: int, format: Format) -> dict[str, Tensor]:
    if format.dtype != torch.int8:
        return {"values": csr.values.to(format.dtype, copy=True)}
    # The values were rounded to multiples of these scales, so the divisions are exact.
    rows, where = len(csr.crow_indices) - 1, _scale_of_each(csr, columns, format.scale_columns)
    scales = csr.values.new_zeros(rows * _scales_per_row(columns, format.scale_columns))
    scales = scales.scatter_reduce_(0, where, csr.values.abs(), "amax") / _LARGEST_INT8
    steps = (csr.values / scales[where]).nan_to_num_(0, 0, 0).round_().clamp_(-_LARGEST_INT8, _LARGEST_INT8)
    return {"values": steps.to(torch.int8), "scales": scales.view(rows, -1)}


def _pattern_of(csr: Csr, columns: int) -> dict[str, Tensor]:
    """In the smaller form."""
    rows, index_type = len(csr.crow_indices) - 1, torch.uint16 if columns <= 2**16 else torch.int32
    if rows * -(-columns // 8) > len(csr.col_indices) * index_type.itemsize + 4 * (rows + 1):
        return {"crow_indices": csr.crow_indices.clone(), "col_indices": csr.col_indices.to(index_type, copy=True)}
    mask = np.zeros(rows * columns, bool)
    mask[places_of(csr.crow_indices, csr.col_indices, columns).numpy()] = True
    return {"bitmap": torch.from_numpy(np.packbits(mask.reshape(rows, columns), axis=1, bitorder="little"))}


def _indices_of(bitmap: NDArray[np.uint8]) -> tuple[Tensor, Tensor]:
    crow_indices, col_indices = _sparse.indices_of_bitmap(bitmap)
    return torch.from_numpy(crow_indices), torch.from_numpy(col_indices)


def _bits_of(w: Tensor) -> NDArray[Any]:
    return w.view(torch.int32 if w.dtype == torch.float32 else torch.int16).numpy()


def mask_of(w: Tensor) -> NDArray[np.bool_]:
    """Its nonzeros, on the CPU. NumPy on the bits, without their sign, is several times as fast as PyTorch."""
    mask: NDArray[np.bool_] = (_bits_of(w) << 1) != 0
    return mask


def nonzeros_of(w: Tensor) -> Csr:
    """Of a dense [out, in]."""
    mask = mask_of(w := w.contiguous())
    values = torch.from_numpy(_bits_of(w).take(np.flatnonzero(mask))).view(w.dtype)
    return Csr(values, *_indices_of(np.packbits(mask, axis=1, bitorder="little")))


def write(layer: SparseLayer | torch.nn.Linear) -> tuple[dict[str, Any] | None, dict[str, Tensor]]:
    """Its description, and its tensors. A dense layer is an expert whose neighbours are sparse."""
    if not isinstance(layer, SparseLayer):
        return None, {"dense": layer.weight.detach().clone(memory_format=torch.contiguous_format)}
    if isinstance(layer, Frozen):
        csr, format = layer._packed.on_host(), Format(layer._packed.dtype, layer._packed.scale_columns)
    else:
        csr = Csr(*(each.detach().cpu() for each in layer._csr()))
        format = Format(csr.values.dtype)
    if format.dtype not in (*TYPES, torch.int8):
        raise Error(f"{layer._label} is {format.dtype}. Cast it to float32 to save it")
    is_rounded = isinstance(layer, Frozen) and layer._packed.format is not None
    description = {
        "shape": [layer.out_features, layer.in_features],
        "block": list(layer.block),
        "is_rounded": is_rounded,
        "scale_columns": format.scale_columns,
    }
    return description, _values_of(csr, layer.in_features, format) | _pattern_of(csr, layer.in_features)


def _require(name: str, tensor: Tensor, types: tuple[torch.dtype, ...], shape: tuple[int | None, ...]) -> Tensor:
    fits = len(shape) == tensor.dim() and all(size in (None, found) for size, found in zip(shape, tensor.shape))
    if tensor.dtype not in types or not fits:
        wanted = f"{' or '.join(map(str, types))} of {['any' if size is None else size for size in shape]}"
        raise Error(f"{name} is {tensor.dtype} of {list(tensor.shape)}, but must be {wanted}")
    return tensor


def read_dense(part: Callable[[str], Tensor | None], shape: Sequence[int]) -> Tensor:
    if (tensor := part("dense")) is None:
        raise Error("it lacks a description, or a dense matrix")
    return _require("dense", tensor, tuple(TYPES), tuple(shape))


def read(
    description: Any, part: Callable[[str], Tensor | None], shape: Sequence[int]
) -> tuple[Csr, tuple[int, int], Format]:
    """W, its block and its format, for a layer of that [out, in]. It checks every size. Packing checks the indices."""

    def needed(name: str, types: tuple[torch.dtype, ...], *sizes: int | None) -> Tensor:
        if (tensor := part(name)) is None:
            raise Error(f"it lacks {name}")
        return _require(name, tensor, types, sizes)

    rows, columns = shape
    if description["shape"] != [rows, columns]:
        raise Error(f"W is {description['shape']} in the checkpoint, but {[rows, columns]} in the model")
    if part("crow_indices") is None:
        indices = _indices_of(needed("bitmap", (torch.uint8,), rows, -(-columns // 8)).numpy())
    else:
        offsets = needed("crow_indices", (torch.int32,), rows + 1)
        indices = offsets, needed("col_indices", (torch.uint16, torch.int32), None).int()
    csr = Csr(needed("values", (*TYPES, torch.int8), len(indices[1])), *indices)
    is_int8 = csr.values.dtype == torch.int8
    format = checked_format(csr.values.dtype, description["scale_columns"])
    assert format is not None
    if is_int8:
        scales = needed("scales", (torch.float32,), rows, _scales_per_row(columns, format.scale_columns))
        csr = checked_csr(csr.values.float(), *indices, columns)
        csr.values.mul_(scales.flatten()[_scale_of_each(csr, columns, format.scale_columns)])
    return csr, checked_block(description["block"]), format
