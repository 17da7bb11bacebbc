"""The passes, as operators that depend on nothing but their arguments."""

import weakref
from typing import Any, Protocol

import torch
from torch import Tensor

from .._sparse import Error
from . import _cuda, _distributed
from ._inputs import needs_dense_product
from ._library import define_autocast, define_composite, define_operator
from ._native import check_samples, sum_over_samples, with_features
from ._passes import Forward, GradInput, GradValues, Planned, is_copy, planned_for, planned_in_backward
from ._patterns import scattered
from ._values import check_pattern


class Watcher(Protocol):
    def see(self, crow_indices: Tensor, col_indices: Tensor, is_copy: bool, x: Tensor, dy: Tensor) -> None: ...


# Each is shown the operands of every gradW. A module's hooks would miss those of a compiled model.
watchers: weakref.WeakSet[Watcher] = weakref.WeakSet()


def _product(
    x: Tensor, values: Tensor, bias: Tensor | None, crow: Tensor, col: Tensor, in_features: int, block: list[int]
) -> Tensor:
    check_samples(x, in_features, col.device)
    _distributed.check_active_wrapper()
    check_pattern(values, crow, col)
    return Forward(planned_for(crow, col, in_features, block), crow, col, values, bias)(x)


def _grad_input(dy: Tensor, values: Tensor, crow: Tensor, col: Tensor, in_features: int, block: list[int]) -> Tensor:
    check_samples(dy, crow.numel() - 1, col.device)
    return GradInput(planned_in_backward(crow, col, in_features, block), crow, col, values)(dy)


def _watched_grad_values(planned: Planned, x: Tensor, dy: Tensor, crow: Tensor, col: Tensor) -> Tensor:
    if watchers and _cuda.is_capturing(x.device):
        raise Error("RigL needs this step's gradient, which a CUDA graph would not give it. Run the step outside one")
    dw = GradValues(planned, crow, col)(x, dy)
    for watcher in watchers:
        watcher.see(crow, col, is_copy(col), x, dy)
    return dw


def _grad_values(x: Tensor, dy: Tensor, crow: Tensor, col: Tensor, in_features: int, block: list[int]) -> Tensor:
    check_samples(x, in_features, col.device)
    check_samples(dy, crow.numel() - 1, col.device)
    return _watched_grad_values(planned_in_backward(crow, col, in_features, block), x, dy, crow, col)


def _gradients(
    x: Tensor, dy: Tensor, values: Tensor, crow: Tensor, col: Tensor, in_features: int, block: list[int]
) -> tuple[Tensor, Tensor]:
    check_samples(x, in_features, col.device)
    check_samples(dy, crow.numel() - 1, col.device)
    planned = planned_in_backward(crow, col, in_features, block)
    return GradInput(planned, crow, col, values)(dy), _watched_grad_values(planned, x, dy, crow, col)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    *operands, crow, col, in_features, block = inputs
    ctx.save_for_backward(*operands)
    # Where no saved-tensor hook can copy them, since their memory is what tells one layer from another.
    ctx.pattern = crow.detach(), col.detach(), in_features, block
    ctx.set_materialize_grads(isinstance(output, Tensor))


# Each pass is linear in both operands, so the gradients of one are the other two.
def _product_backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    x, values, _ = ctx.saved_tensors
    wants_x, wants_values, wants_bias = ctx.needs_input_grad[:3]
    if wants_x and wants_values:
        dx, dw = gradients(x, dy, values, *ctx.pattern)
    else:
        dx = grad_input(dy, values, *ctx.pattern) if wants_x else None
        dw = grad_values(x, dy, *ctx.pattern) if wants_values else None
    return dx, dw, sum_over_samples(dy) if wants_bias else None, *[None] * 4


def _grad_input_backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
    dy, values = ctx.saved_tensors
    return product(outer, values, None, *ctx.pattern), grad_values(outer, dy, *ctx.pattern), *[None] * 4


def _grad_values_backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
    x, dy = ctx.saved_tensors
    return grad_input(dy, outer, *ctx.pattern), product(x, outer, None, *ctx.pattern), *[None] * 4


def _gradients_backward(ctx: Any, of_dx: Tensor | None, of_dw: Tensor | None) -> tuple[Tensor | None, ...]:
    x, dy, values = ctx.saved_tensors
    terms = [
        product(a, b, None, *ctx.pattern) for a, b in ((of_dx, values), (x, of_dw)) if a is not None and b is not None
    ]
    return (
        None if of_dw is None else grad_input(dy, of_dw, *ctx.pattern),
        sum(terms[1:], terms[0]) if terms else None,
        None if of_dx is None else grad_values(of_dx, dy, *ctx.pattern),
        *[None] * 4,
    )


_PATTERN = "Tensor crow_indices, Tensor col_indices, int in_features, int[2] block"


def _define(name: str, operands: str, run: Any, fake: Any, backward: Any, results: str = "Tensor") -> Any:
    schema = f"({operands}, {_PATTERN}) -> {results}"
    return define_operator(name, schema, run, fake, backward, _save)


product = _define(
    "linear_product",
    "Tensor x, Tensor values, Tensor? bias",
    _product,
    lambda x, values, bias, crow, *_: with_features(x, crow.numel() - 1),
    _product_backward,
)
grad_input = _define(
    "linear_grad_input",
    "Tensor dy, Tensor values",
    _grad_input,
    lambda dy, values, crow, col, in_features, block: with_features(dy, in_features),
    _grad_input_backward,
)
grad_values = _define(
    "linear_grad_values",
    "Tensor x, Tensor dy",
    _grad_values,
    lambda x, dy, crow, col, *_: x.new_empty(col.shape, dtype=torch.float32),
    _grad_values_backward,
)
gradients = _define(
    "linear_gradients",
    "Tensor x, Tensor dy, Tensor values",
    _gradients,
    lambda x, dy, values, crow, col, *_: (dy.new_empty(x.shape), x.new_empty(col.shape, dtype=torch.float32)),
    _gradients_backward,
    "(Tensor, Tensor)",
)
define_autocast(product)


def _linear(
    x: Tensor, values: Tensor, bias: Tensor | None, crow: Tensor, col: Tensor, in_features: int, block: list[int]
) -> Tensor:
    if needs_dense_product(x):
        return torch.nn.functional.linear(x, scattered(values, crow, col, in_features), bias)
    y: Tensor = product(x, values, bias, crow, col, in_features, block)
    return y


linear = define_composite("linear", f"(Tensor x, Tensor values, Tensor? bias, {_PATTERN}) -> Tensor", _linear)
