"""Runs calibration data through a model one block at a time, so that each sees what the pruned ones before it give.

One whole pass over each batch records the calls of the blocks, and which of their arguments are other blocks' results.
Only the remaining arguments are kept. The calls are then replayed in order, so nothing needs to know how a particular
architecture chains its blocks, and only the activations between two of them are in memory.
"""

import functools
import itertools
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from . import _dense, _ops
from ._criteria import Inputs
from ._nests import mapped, tensors_in
from ._shares import multiply_adds
from ._survey import Tie


@dataclass
class _Slot:
    """A tensor that calls take. If a block gives it, it is empty until that call is replayed."""

    value: Tensor | None = None


@dataclass
class _Call:
    block: str
    arguments: Any
    results: list[_Slot] = field(default_factory=list)


@dataclass
class _Batch:
    calls: deque[_Call]
    # Which tokens are not padding.
    mask: Tensor | None


def _block_of(model: nn.Module, name: str) -> str:
    """The outermost item of a ModuleList that holds the layer, or else of a Sequential, or else the layer itself."""
    parts = name.split(".")
    paths = [".".join(parts[:count]) for count in range(len(parts) + 1)]
    for kind in nn.ModuleList, nn.Sequential:
        for parent, child in itertools.pairwise(paths):
            can_be_called = not isinstance(model.get_submodule(child), (nn.ModuleList, nn.ModuleDict))
            if isinstance(model.get_submodule(parent), kind) and can_be_called:
                return child
    return name


def _arguments_of(batch: Any, device: torch.device) -> tuple[tuple[Any, ...], dict[str, Any]]:
    args = () if isinstance(batch, Mapping) else tuple(batch) if isinstance(batch, (list, tuple)) else (batch,)
    kwargs = dict(batch) if isinstance(batch, Mapping) else {}
    if next(tensors_in((args, kwargs)), None) is None:
        raise TypeError(
            f"a calibration batch must be a tensor, or a tuple or dict of the model's arguments, but this "
            f"{type(batch).__name__} has no tensor. Tokenize text first, with return_tensors='pt'"
        )
    found: tuple[tuple[Any, ...], dict[str, Any]] = mapped(lambda each: each.to(device, copy=True), (args, kwargs))
    return found


def _version_of(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


class _Recorder:
    """Of one batch."""

    def __init__(self) -> None:
        self.calls: deque[_Call] = deque()
        self._depth = 0
        self._known = WeakTensorKeyDictionary()

    def enter(self, block: str, args: Any, kwargs: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            self.calls.append(_Call(block, mapped(self._slot_of, (args, kwargs))))

    def leave(self, output: Any) -> None:
        self._depth -= 1
        for tensor in tensors_in(output) if self._depth == 0 else ():
            self.calls[-1].results.append(_Slot())
            self._known[tensor] = _version_of(tensor), self.calls[-1].results[-1]

    def _slot_of(self, tensor: Tensor) -> _Slot:
        version, slot = self._known.get(tensor, (None, _Slot()))
        if version != _version_of(tensor):
            slot = _Slot(tensor.clone())
            self._known[tensor] = _version_of(tensor), slot
        assert isinstance(slot, _Slot)
        return slot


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


class Calibration:
    """Runs every batch through the model at once, so that bad data is an error before anything has changed."""

    def __init__(self, model: nn.Module, ties: list[Tie], batches: Any, progress: bool) -> None:
        self._model, self._progress = model, progress
        self._blocks: dict[str, list[Tie]] = {}
        for tie in ties:
            self._blocks.setdefault(_block_of(model, tie.name), []).append(tie)
        # By the name of each module that has weights.
        self.multiply_adds: Counter[str] = Counter()
        if isinstance(batches, (Tensor, Mapping, str)):
            batches = [batches]
        self._batches = [self._record(batch) for batch in self._bar(batches, "Running the data", "batch")]
        if not self._batches:
            raise ValueError("the calibration data has no batches")

    def layers(self) -> Iterator[tuple[Tie, Inputs]]:
        """Each layer with its inputs. The caller prunes it before it takes the next."""
        for _ in self._bar(range(len(self._blocks)), "Pruning", "block"):
            for batch in self._batches:
                self._advance(batch)
            _ops.drop_packed_copies()
            first_calls = (batch.calls[0].block for batch in self._batches if batch.calls)
            block = next(first_calls, next(iter(self._blocks)))
            found = self._inputs_in(block)
            for tie in self._blocks.pop(block):
                yield tie, found.pop(tie.name)

    def _bar(self, items: Iterable[Any], title: str, unit: str) -> Iterable[Any]:
        from tqdm.auto import tqdm

        bar: Iterable[Any] = tqdm(items, title, unit=unit, disable=not self._progress)
        return bar

    def _record(self, batch: Any) -> _Batch:
        model, recorder = self._model, _Recorder()
        args, kwargs = _arguments_of(batch, next(model.parameters(), torch.empty(0)).device)
        with ExitStack() as hooks, _as_in_inference(model):
            for block in self._blocks:
                module = model.get_submodule(block)
                hooks.enter_context(
                    module.register_forward_pre_hook(
                        lambda _, *given, block=block: recorder.enter(block, *given),
                        prepend=True,
                        with_kwargs=True,
                    )
                )
                hooks.enter_context(module.register_forward_hook(lambda *given: recorder.leave(given[-1])))
            for name, module in model.named_modules():
                if multiply_adds(module) > 0:
                    hooks.enter_context(module.register_forward_hook(functools.partial(self._count, name)))
            model(*args, **kwargs)
        return _Batch(recorder.calls, kwargs.get("attention_mask"))

    def _count(self, name: str, module: nn.Module, _: Any, output: Any) -> None:
        outputs = sum(each.numel() for each in tensors_in(output))
        self.multiply_adds[name] += multiply_adds(module, outputs)

    def _replay(self, call: _Call) -> Any:
        # A block may write to its arguments.
        args, kwargs = mapped(lambda slot: slot.value.clone(), call.arguments, _Slot)
        block = self._model.get_submodule(call.block)
        with _as_in_inference(block):
            return block(*args, **kwargs)

    def _advance(self, batch: _Batch) -> None:
        """Up to the first call of a block that has yet to be pruned."""
        while batch.calls and batch.calls[0].block not in self._blocks:
            call = batch.calls.popleft()
            for slot, tensor in zip(call.results, tensors_in(self._replay(call))):
                slot.value = tensor

    def _inputs_in(self, block: str) -> dict[str, Inputs]:
        found = {tie.name: Inputs(tie.shape[1], tie.device) for tie in self._blocks[block]}
        for batch in self._batches:
            if batch.calls and batch.calls[0].block == block:
                with ExitStack() as hooks:
                    for tie in self._blocks[block]:
                        see = functools.partial(_see, found[tie.name], batch.mask)
                        for layer in tie.modules:
                            hooks.enter_context(layer.register_forward_pre_hook(see, with_kwargs=True))
                    self._replay(batch.calls[0])
        return found


def _see(inputs: Inputs, mask: Tensor | None, layer: nn.Module, args: Any, kwargs: Any) -> None:
    x = _dense.samples_of(layer, next(tensors_in((args, kwargs))))
    if mask is not None and not x.is_nested and x.shape[:-1] == mask.shape:
        x = x[mask != 0]
    for part in x.unbind() if x.is_nested else [x]:
        inputs.add(part)
