"""Tensors as the C++ library takes them."""

import functools
import math

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from .. import _sparse
from .._sparse import Error
from . import _cuda

TYPES = (torch.float32, torch.float16, torch.bfloat16)

_place = functools.lru_cache(_sparse.Place)


def device_of(device: torch.device) -> _sparse.Device:
    if device.type not in ("cpu", "cuda"):
        raise Error(f"a sparse layer runs on the CPU or on CUDA, not on {device.type}")
    return _sparse.Device[device.type]


def place_of(tensor: Tensor) -> _sparse.Place:
    if not tensor.is_cuda:
        return _place(torch.get_num_threads(), True, 0)
    return _place(1, False, torch.cuda.current_stream(tensor.device).cuda_stream, _cuda.allocate)


def check_samples(tensor: Tensor, features: int, device: torch.device) -> None:
    if not (shape := tensor.shape) or shape[-1] != features:
        raise Error(f"the input is {list(shape)}, but its last dimension must be {features}")
    if tensor.dtype not in TYPES:
        raise TypeError(f"the input must be float32, float16 or bfloat16, not {tensor.dtype}. Cast it")
    if tensor.device != device:
        raise Error(f"the input is on {tensor.device}, but the layer is on {device}")


# An operator that does nothing still costs a microsecond or two, so these ask first.
def samples(tensor: Tensor) -> object:
    """Copies it only if no one stride of 32 bits can describe its leading dimensions."""
    if not tensor.is_contiguous():
        tensor = as_matrix(tensor)
        tensor = tensor.contiguous() if max(tensor.stride()) >= 2**31 else tensor
    return to_dlpack(tensor.resolve_neg() if tensor.is_neg() else tensor)


def as_matrix(tensor: Tensor) -> Tensor:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


def with_features(like: Tensor, features: int) -> Tensor:
    return like.new_empty((*like.shape[:-1], features))


def sum_over_samples(dy: Tensor) -> Tensor:
    return as_matrix(dy).sum(0, dtype=torch.float32)


def floats(tensor: Tensor | None) -> object:
    if tensor is None:
        return None
    return to_dlpack(
        tensor if tensor.dtype is torch.float32 and tensor.is_contiguous() else tensor.float().contiguous()
    )


def host_indices(*tensors: Tensor) -> list[object]:
    if any(tensor.dtype != torch.int32 or tensor.dim() != 1 for tensor in tensors):
        raise Error("crow_indices and col_indices must be int32, with one dimension")

    def read() -> list[object]:
        return [to_dlpack(tensor.cpu().contiguous()) for tensor in tensors]

    return _cuda.outside_graphs(read) if _cuda.is_capturing(tensors[0].device) else read()


def pattern_of(crow_indices: Tensor, col_indices: Tensor, in_features: int) -> _sparse.Pattern:
    """Checks every index."""
    return _sparse.Pattern(crow_indices.numel() - 1, in_features, *host_indices(crow_indices, col_indices))
