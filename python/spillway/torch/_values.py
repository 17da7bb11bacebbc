"""The class of a sparse layer's `values`, and of copies of them. It passes their marks on through arithmetic."""

import copy
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch._dynamo.eval_frame import set_code_exec_strategy  # type: ignore[attr-defined]
from torch._dynamo.types import FrameAction, FrameExecStrategy  # type: ignore[attr-defined]
from torch.optim.optimizer import _foreach_supported_types

from ._marks import Mark, Marks, can_be_marked, checksum_of, marks_of, merged, set_marks, written_over

# What an average or a snapshot is made of, beside PyTorch's pointwise operators. Any other gives a plain tensor.
_COPIES = {"clone", "to", "type", "type_as", "cpu", "cuda", "pin_memory", "float", "double", "half", "bfloat16"}
_BLENDS = {"add", "sub", "subtract", "mul", "multiply", "div", "divide", "truediv", "true_divide", "pow"}
_JOINS = {"cat", "concat", "concatenate", "stack", "vstack", "hstack"}
_REDUCTIONS = {"sum", "mean", "nanmean", "median", "quantile", "tensordot", "einsum", "matmul"}
_OVERWRITES = {"copy", "new_tensor", "zero", "fill", "constant", "normal", "uniform"}


class Values(Tensor):
    label = "a sparse layer"

    def __new__(cls, data: Tensor, requires_grad: bool = True, **attributes: Any) -> "Values":  # noqa: PYI034
        """Accelerate makes a Parameter anew from its type and its attributes."""
        parameter: Any = nn.Parameter(_without_class(data), requires_grad)
        adopt(parameter, cls.label)
        vars(parameter).update(attributes)
        return parameter  # type: ignore[no-any-return]

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # A subclass that keeps Tensor's own method would decline a call that has one of ours.
        if others := tuple(each for each in types if each is not Values and each is not Tensor):
            return others[0].__torch_function__(func, others, args, kwargs)
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs) if torch.compiler.is_compiling() else _run(func, args, kwargs)

    def __deepcopy__(self, memo: Any) -> Tensor:
        result = self.detach().clone().requires_grad_(self.requires_grad)
        with torch._C.DisableTorchFunctionSubclass():
            set_marks(result, marks_of(self))
        result.__class__ = Values
        vars(result).update(copy.deepcopy(vars(self), memo))
        return result

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._as_plain().__reduce_ex__(protocol)

    def __repr__(self, **_: Any) -> str:  # type: ignore[override]
        with torch._C.DisableTorchFunctionSubclass():
            text = Tensor.__repr__(self).replace("Values(", "tensor(", 1)
        return repr(self._as_plain()) if isinstance(self, nn.Parameter) else text

    def _as_plain(self) -> Tensor:
        if not isinstance(self, nn.Parameter):
            return _without_class(self.detach()).requires_grad_(self.requires_grad)
        parameter = nn.Parameter(_without_class(self.detach()), self.requires_grad)
        vars(parameter).update({name: each for name, each in vars(self).items() if name not in ("_is_param", "label")})
        return parameter


# Dynamo may trace it as part of a graph. As a frame of its own, it would call itself without end.
set_code_exec_strategy(Values.__torch_function__.__code__, FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP))

# Or on a GPU, an optimizer would update all of the model's parameters one at a time.
_foreach_supported_types.append(Values)


def _without_class(tensor: Tensor) -> Tensor:
    return tensor.as_subclass(Tensor) if type(tensor) is Values else tensor


def adopt(parameter: Any, label: str) -> None:
    """In place, since an optimizer or a tied layer may hold it."""
    if type(parameter) is nn.Parameter:
        parameter.__class__, parameter._is_param = Values, True  # type: ignore[assignment]
    if type(parameter) is Values:
        parameter.label = label


def forget_pattern(tensor: Tensor) -> None:
    with torch._C.DisableTorchFunctionSubclass():
        set_marks(tensor, {})


def check_pattern(values: Tensor, crow_indices: Tensor, col_indices: Tensor) -> None:
    """Raises if the values came from another pattern. Otherwise, if they are a layer's, it marks them as its own."""
    with torch._C.DisableTorchFunctionSubclass():
        whole, is_layers = (0, values.numel()), type(values) is Values and isinstance(values, nn.Parameter)
        mark = marks_of(values).get(whole)
        if mark.is_own if mark else not (is_layers and can_be_marked(values) and not col_indices.is_meta):
            return
        own = Mark(checksum_of(crow_indices, col_indices), getattr(values, "label", Values.label), is_own=True)
        if mark and mark.checksum != own.checksum:
            raise (own if is_layers else mark).refusal()
        if is_layers:
            set_marks(values, {whole: own})


@functools.cache
def _parse(name: str) -> tuple[str, bool, bool]:
    """The operation, whether it is in place, and whether it takes lists."""
    is_special, operation = name.startswith("__"), name.removeprefix("_foreach_").strip("_")
    if operation[1:] in _BLENDS and operation[0] in "ir":
        return operation[1:], operation[0] == "i", False
    return operation, name.endswith("_") and not is_special, name.startswith("_foreach_")


@functools.cache
def _is_followed(operation: str) -> bool:
    operator: Any = getattr(torch.ops.aten, operation, None)
    overloads = [getattr(operator, each) for each in operator.overloads()] if hasattr(operator, "overloads") else []
    is_pointwise = any(torch.Tag.pointwise in each.tags for each in overloads)
    return is_pointwise or operation in _COPIES | _BLENDS | _JOINS | _REDUCTIONS | _OVERWRITES


def _tensors(items: Any) -> Iterator[Tensor]:
    for item in items:
        if isinstance(item, Tensor):
            yield item
        elif isinstance(item, list | tuple):
            yield from _tensors(item)


def _marks_after(operation: str, operands: list[Tensor], result: Tensor) -> Marks:
    if operation in _JOINS:
        starts = itertools.accumulate((each.numel() for each in operands), initial=0)
        parts = [(start, merged([marks_of(each)])) for start, each in zip(starts, operands)]
        return {(start + at, count): mark for start, marks in parts for (at, count), mark in marks.items()}
    if operation in _REDUCTIONS:
        size, spans = result.numel(), [span for each in operands for span in marks_of(each).items()]
        return merged([{(at % size, count): mark} for (at, count), mark in spans if 1 < count <= size])
    sources = operands[:1] if operation in _COPIES else operands[1:] if operation in _OVERWRITES else operands
    return merged([marks_of(each) for each in sources if each.numel() == result.numel()])


def _run(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = getattr(func, "__name__", "")
    if name == "__set__" and func.__self__ is Tensor.data:
        return _set_data(*args)
    if name == "__setitem__" and _is_whole(*args):
        _run(Tensor.copy_, (args[0], args[2]), {})
        return None
    operation, is_in_place, takes_lists = _parse(name)
    operands = [*args, *(each for key, each in kwargs.items() if key != "out")]
    calls: list[list[Tensor]] = []
    if _is_followed(operation):
        lists = [each for each in operands if isinstance(each, list | tuple)]
        calls = [list(_tensors(each)) for each in (zip(*lists) if takes_lists else [operands])]

    # What is written is checked first, so that a refusal changes nothing.
    out = kwargs.get("out")
    targets = [call[0] for call in calls] if is_in_place else [out] if isinstance(out, Tensor) else []
    written = [(target, _marks_after(operation, call, target)) for call, target in zip(calls, targets)]
    for target, marks in written:
        if not _blend_in(marks_of(target)):
            _check_is_one_pattern(marks)
    result = func(*args, **kwargs)
    for target, marks in written:
        set_marks(target, written_over(marks_of(target), marks))
        if marks and type(target) is Tensor:
            target.__class__ = Values
    if written:
        return result

    results = list(_tensors([result]))
    for call, each in zip(calls, results):
        if each is not call[0]:
            set_marks(each, marks := _marks_after(operation, call, each))
            if each.requires_grad and _blend_in(marks):
                # It may be looked at, but not trained on, as a penalty on the distance from a snapshot would be.
                each.register_hook(lambda _, marks=marks: _check_is_one_pattern(marks))
    # Views have marks too, through their memory. `nn.Parameter` insists that `detach` keeps the class.
    for each in results:
        if type(each) is Tensor and (name == "detach" or marks_of(each)):
            each.__class__ = Values
    return result


def _is_whole(target: Tensor, index: Any, source: Any) -> bool:
    is_all = index is ... or (isinstance(index, slice) and index == slice(None))
    return is_all and isinstance(source, Tensor) and source.shape == target.shape


def _blend_in(marks: Marks) -> Mark | None:
    return next((mark for mark in marks.values() if mark.checksum is None), None)


def _check_is_one_pattern(marks: Marks) -> None:
    if blend := _blend_in(marks):
        raise blend.refusal()


def _set_data(target: Tensor, source: Tensor) -> None:
    _check_is_one_pattern(marks_of(source))
    marks = written_over(marks_of(target), marks_of(source))
    target.data = source
    set_marks(target, marks)
