"""The calls of a model's parts in one forward pass, kept so that they can be run again one at a time.

An argument that is an earlier call's result is not kept, but is computed again by that call, perhaps with pruned
weights. So nothing needs to know how an architecture chains its blocks. Other arguments keep their recorded values.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from ._nests import mapped, tensors_in


@contextmanager
def _as_in_inference(model: nn.Module) -> Iterator[None]:
    """A cache of keys and values would grow each time that a block is run again."""
    training = [module for module in model.modules() if module.training]
    configs = [getattr(module, "config", None) for module in model.modules()]
    caching: list[Any] = [config for config in configs if getattr(config, "use_cache", None) is True]

    def set_flags(value: bool) -> None:
        for module in training:
            module.training = value
        for config in caching:
            config.use_cache = value

    set_flags(False)
    try:
        with torch.no_grad():
            yield
    finally:
        set_flags(True)


@dataclass
class _Slot:
    """A tensor that calls take. If a call gives it, it is empty until that call is replayed."""

    value: Tensor | None = None


@dataclass
class Call:
    module: str
    # None for what lies between the blocks.
    block: str | None
    arguments: Any
    results: list[_Slot] = field(default_factory=list)

    def inputs(self) -> Any:
        """Copies, since a module may write to its arguments."""
        return mapped(lambda slot: slot.value.clone(), self.arguments, _Slot)

    def replay(self, model: nn.Module, inputs: Any) -> None:
        module = model.get_submodule(self.module)
        with _as_in_inference(module):
            for slot, tensor in zip(self.results, tensors_in(module(*inputs[0], **inputs[1]))):
                slot.value = tensor

    def drop_results(self) -> None:
        for slot in self.results:
            slot.value = None


def _version_of(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


class _Recorder:
    def __init__(self) -> None:
        self.calls: deque[Call] = deque()
        # For each call that is under way, whether it is the one being recorded.
        self._open: list[bool] = []
        self._known = WeakTensorKeyDictionary()

    def enter(self, module: str, block: str | None, *arguments: Any) -> None:
        is_recorded = not any(self._open) and (block is not None or any(map(self._is_result, tensors_in(arguments))))
        self._open.append(is_recorded)
        if is_recorded:
            self.calls.append(Call(module, block, mapped(self._slot_of, arguments)))

    def leave(self, output: Any) -> None:
        for tensor in tensors_in(output) if self._open.pop() else ():
            self.calls[-1].results.append(_Slot())
            self._known[tensor] = _version_of(tensor), self.calls[-1].results[-1]

    def _is_result(self, tensor: Tensor) -> bool:
        version, slot = self._known.get(tensor, (None, _Slot()))
        return version == _version_of(tensor) and slot.value is None

    def _slot_of(self, tensor: Tensor) -> _Slot:
        version, slot = self._known.get(tensor, (None, _Slot()))
        if version != _version_of(tensor):
            slot = _Slot(tensor.clone())
            self._known[tensor] = _version_of(tensor), slot
        assert isinstance(slot, _Slot)
        return slot


def parts_of(model: nn.Module, blocks: list[str]) -> dict[str, str | None]:
    """The modules whose calls may be recorded, each with the block that it is in. A module around a block is not one."""
    roots = {model.get_submodule(block) for block in blocks}
    within = {module: block for block in blocks for module in model.get_submodule(block).modules()}
    return {
        name: within.get(module)
        for name, module in model.named_modules()
        if module in within or (roots.isdisjoint(module.modules()) and not isinstance(module, torch.jit.ScriptModule))
    }


def record(model: nn.Module, parts: Mapping[str, str | None], args: Any, kwargs: Any) -> deque[Call]:
    """The outermost calls, up to the last of a block."""
    recorder = _Recorder()
    with ExitStack() as hooks, _as_in_inference(model):
        for name, block in parts.items():
            module = model.get_submodule(name)
            hooks.enter_context(
                module.register_forward_pre_hook(
                    lambda _, *given, name=name, block=block: recorder.enter(name, block, *given),
                    prepend=True,
                    with_kwargs=True,
                )
            )
            hooks.enter_context(module.register_forward_hook(lambda *given: recorder.leave(given[-1])))
        model(*args, **kwargs)
    while recorder.calls and recorder.calls[-1].block is None:
        recorder.calls.pop()
    return recorder.calls
