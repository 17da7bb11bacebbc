"""Keeping one pattern on all of DDP's ranks."""

import gc
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ._marks import checksum_of

_checked: weakref.WeakSet[DistributedDataParallel] = weakref.WeakSet()


def unwrap(model: nn.Module) -> tuple[nn.Module, DistributedDataParallel | None]:
    """The model inside DDP and torch.compile, and its DDP."""
    wrapper = None
    while isinstance(model, DistributedDataParallel) or "_orig_mod" in model._modules:
        wrapper = model if isinstance(model, DistributedDataParallel) else wrapper
        model = model.get_submodule("module" if model is wrapper else "_orig_mod")
    return model, wrapper


def _wrappers_around(model: nn.Module) -> list[DistributedDataParallel]:
    """A module does not know its parents, and Hugging Face's Trainer hands out only the inner model."""
    if group_of(None) is None:
        return []
    wrappers = [each for each in gc.get_objects() if issubclass(type(each), DistributedDataParallel)]
    return [each for each in wrappers if any(module is model for module in each.modules())]


def is_sharded(tensor: Tensor) -> bool:
    return isinstance(tensor, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def whole(tensor: Tensor) -> Tensor:
    """If it is sharded, every rank must call this."""
    if type(tensor) in (Tensor, nn.Parameter) or not is_sharded(tensor):
        return tensor
    full: Tensor = tensor.full_tensor()  # type: ignore[attr-defined]
    return full


def sharded_like(like: Any, tensor: Tensor) -> Tensor:
    if not is_sharded(like):
        return tensor
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, like.device_mesh, like.placements, src_data_rank=None)


def group_of(wrapper: DistributedDataParallel | None) -> Any:
    """None if this process is alone."""
    if wrapper is not None:
        return wrapper.process_group
    return dist.group.WORLD if dist.is_available() and dist.is_initialized() else None


def check_patterns(model: nn.Module, group: Any) -> None:
    """Every rank must call it, and every rank raises if any two differ."""
    if group is None:
        return
    names = ("crow_indices", "col_indices")
    indices = [buffer for name, buffer in model.named_buffers() if name.rpartition(".")[2] in names]
    checksum = checksum_of(*indices)
    extremes = torch.tensor([checksum, -checksum], device=indices[0].device if indices else "cpu")
    dist.all_reduce(extremes, dist.ReduceOp.MAX, group)
    if extremes[0] != -extremes[1]:
        raise RuntimeError("the ranks' sparse layers have different patterns; load one checkpoint on all of them")


def check_active_wrapper() -> None:
    """In a DDP's first forward of training. It would average the gradients of different entries, and say nothing."""
    wrapper = DistributedDataParallel._get_active_ddp_module()
    if wrapper is not None and wrapper.training and wrapper not in _checked:
        check_patterns(wrapper.module, wrapper.process_group)
        _checked.add(wrapper)


def add_up(tensor: Tensor, group: Any) -> None:
    if group is not None:
        dist.all_reduce(tensor, group=group)


@contextmanager
def rebuilding(model: nn.Module, wrapper: DistributedDataParallel | None) -> Iterator[None]:
    """Around a change of layers or patterns. DDP's buckets are laid out for the parameters that it first saw."""
    if wrapper is not None:
        _check_group(wrapper)

    def layout() -> list[tuple[int, torch.Size]]:
        return [(id(parameter), parameter.shape) for parameter in model.parameters()]

    before = layout()
    yield
    if wrapper is not None:
        _checked.discard(wrapper)
    if layout() != before:
        for each in _wrappers_around(model) if wrapper is None else [wrapper]:
            _check_group(each)
            _rebuild(each)


def _check_group(wrapper: DistributedDataParallel) -> None:
    if wrapper.process_group is not dist.group.WORLD:
        raise ValueError("patterns can change only under a DDP that has the default process group")


def _rebuild(wrapper: DistributedDataParallel) -> None:
    wrapper._remove_autograd_hooks()
    wrapper.__setstate__(wrapper.__getstate__())
    wrapper._has_rebuilt_buckets = wrapper._static_graph_delay_allreduce_enqueued = False
    wrapper._assign_modules_buffers()
    hooks, wrapper._comm_hooks = wrapper._comm_hooks, []
    for hook, state in hooks:
        wrapper.register_comm_hook(state, hook)
