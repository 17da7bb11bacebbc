"""The inputs that `nn.Linear` takes and the kernels do not."""

import sys
from collections.abc import Callable

import torch
from torch import Tensor
from torch.jit import is_tracing  # type: ignore[attr-defined]

_STRIDED, _DOUBLE = torch.strided, torch.float64
_is_dynamo_compiling, _is_tracing = torch.compiler.is_dynamo_compiling, torch._C._is_tracing
_is_grad_enabled, _is_autocast_enabled = torch.is_grad_enabled, torch.is_autocast_enabled
_dispatch_modes = torch._C._len_torch_dispatch_stack


def is_irregular(x: Tensor) -> bool:
    """Nested or sparse. A proxy of torch.fx is neither."""
    return isinstance(x, Tensor) and (x.is_nested or x.layout != torch.strided)


def apply_to_samples(layer: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    if not x.is_nested:
        return layer(x.to_dense())
    if x.layout == torch.jagged:
        ragged = next(dim for dim in range(1, x.dim()) if isinstance(x.size(dim), torch.SymInt))
        values = layer(x.values())
        return torch.nested.nested_tensor_from_jagged(values, x.offsets(), x.lengths(), ragged)  # type: ignore[attr-defined]
    parts = x.unbind()
    samples = [part.reshape(-1, part.shape[-1]) for part in parts]
    results = layer(torch.cat(samples)).split([len(each) for each in samples])
    return torch.nested.as_nested_tensor([y.unflatten(0, part.shape[:-1]) for y, part in zip(results, parts)])


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_exporting() -> bool:
    """If it traced this call, the torch.compile of PyTorch 2.8 would always answer yes."""
    return torch.compiler.is_exporting()


def is_kept_in_a_graph(x: Tensor) -> bool:
    """One that will run without the layer's module, perhaps in another process."""
    return _is_exporting() or is_tracing() or isinstance(x, torch.fx.Proxy)


def _is_transformed() -> bool:
    """By torch.func or forward-mode autograd, which would refuse a library's operator or take its tangent for 0."""
    return bool(torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0)


def needs_dense_product(x: Tensor) -> bool:
    """The kernels have no float64, and ONNX has no such operator."""
    is_double = isinstance(x, Tensor) and x.dtype is torch.float64
    return is_double or _is_transformed() or ("torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export())


def is_plain(x: Tensor, bias: Tensor | None) -> bool:
    """Whether `x` is an ordinary input, and nothing casts, traces, watches or differentiates what is done to it.

    A call can then do without the dispatcher. At one token that takes as long as a small layer does, and each test
    here counts, since the weights have pushed Python out of the caches.
    """
    return not (
        _is_dynamo_compiling()
        or type(x) is not Tensor
        or not (x.is_cpu or x.is_cuda)
        or x.is_nested
        or x.layout is not _STRIDED
        or x.dtype is _DOUBLE
        or (_is_grad_enabled() and (x.requires_grad or (bias is not None and bias.requires_grad)))
        or _is_autocast_enabled("cpu" if x.is_cpu else "cuda")
        or _dispatch_modes() > 0
        or _is_tracing()
        or _is_transformed()
    )
