"""Records which pattern the numbers in a tensor belong to.

`values` says nothing of where its numbers lie in W. Code that averages or restores `parameters()` would pair them by
position, and after a change of pattern those are unrelated entries. So the memory of `values`, and of what is computed
from it, is marked with its pattern.
"""

import weakref
import zlib
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .._sparse import Error
from . import _cuda


@dataclass(frozen=True)
class Mark:
    # None for a blend of several patterns.
    checksum: int | None
    # What errors call the layer.
    label: str
    # A layer's own values go with its indices, even if those are then changed in place, as DDP does.
    is_own: bool = False

    def refusal(self) -> Error:
        return Error(
            f"{self.label} had its `values` mixed with, or copied from, those of another pattern, so they do not line "
            "up. Average with torch.optim.swa_utils.AveragedModel, and copy or average through `state_dict`"
        )


# By first element and count, since a flat vector of parameters holds several layers.
Marks = dict[tuple[int, int], Mark]

_in_storage: weakref.WeakKeyDictionary[torch.UntypedStorage, Marks] = weakref.WeakKeyDictionary()


# Of indices on a GPU, which the host would have to wait for: where and how new they were, and their checksum.
_checksums: weakref.WeakKeyDictionary[torch.UntypedStorage, tuple[object, int]] = weakref.WeakKeyDictionary()


def checksum_of(*indices: Tensor) -> int:
    def read() -> int:
        checksum = 0
        for each in indices:
            checksum = zlib.crc32(each.cpu().contiguous().numpy().data, checksum)
        return checksum

    if not all(each.is_cuda and not each.is_inference() for each in indices):
        return read()
    storage, state = indices[-1].untyped_storage(), [(each.data_ptr(), each.numel(), each._version) for each in indices]
    if storage not in _checksums or _checksums[storage][0] != state:
        _checksums[storage] = state, _cuda.outside_graphs(read) if _cuda.is_capturing(indices[0].device) else read()
    return _checksums[storage][1]


def can_be_marked(tensor: Tensor) -> bool:
    """Meta, fake, sharded and batched tensors have no memory of their own."""
    is_ordinary = type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__ and torch._C._has_storage(tensor)
    return is_ordinary and not (tensor.is_meta or tensor.is_nested) and tensor.is_floating_point()


def marks_of(tensor: Tensor) -> Marks:
    marks = _in_storage.get(tensor.untyped_storage()) if can_be_marked(tensor) else None
    if not marks or not tensor.is_contiguous():
        return {}
    start, size = int(tensor.storage_offset()), tensor.numel()
    return {(at - start, count): mark for (at, count), mark in marks.items() if 0 <= at - start <= size - count}


def set_marks(tensor: Tensor, marks: Marks) -> None:
    if can_be_marked(tensor) and tensor.is_contiguous() and marks != (old := marks_of(tensor)):
        start, stored = int(tensor.storage_offset()), _in_storage.setdefault(tensor.untyped_storage(), {})
        for at, count in old:
            del stored[start + at, count]
        stored.update({(start + at, count): mark for (at, count), mark in marks.items()})


def merged(operands: list[Marks]) -> Marks:
    """The marks of a result that takes each element from the same element of the operands."""
    result: Marks = {}
    for marks in operands:
        for span, mark in marks.items():
            agrees = result.get(span, mark).checksum == mark.checksum
            result[span] = Mark(mark.checksum if agrees else None, mark.label)
    return result


def written_over(old: Marks, new: Marks) -> Marks:
    """A layer's values stay its own for as long as their pattern does."""
    kept = {span: mark for span, mark in old.items() if span in new and new[span].checksum == mark.checksum}
    return {span: replace(mark, is_own=False) for span, mark in new.items()} | kept
