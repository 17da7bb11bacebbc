"""Runs calibration data through a model one block at a time, so that each sees what the pruned ones before it give."""

import functools
import itertools
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from . import _dense, _passes, _replay
from ._criteria import Inputs
from ._experts import stacks_in
from ._nests import mapped, tensors_in
from ._padding import Padding
from ._shares import multiply_adds
from ._survey import Tie


@dataclass
class _Batch:
    # Those that are still to be replayed.
    calls: deque[_replay.Call]
    padding: Padding

    def places_of(self, block: str) -> list[int]:
        return [place for place, call in enumerate(self.calls) if call.block == block]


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
    if kwargs.get("past_key_values") is not None:
        raise TypeError("a calibration batch can't have past_key_values, since each block is run more than once")
    if "use_cache" in kwargs:
        kwargs["use_cache"] = False
    found: tuple[tuple[Any, ...], dict[str, Any]] = mapped(lambda each: each.to(device, copy=True), (args, kwargs))
    return found


class Calibration:
    """Runs every batch through the model at once, so that bad data is an error before anything has changed."""

    def __init__(self, model: nn.Module, ties: list[Tie], batches: Any, progress: bool) -> None:
        self._model, self._progress = model, progress
        self._blocks: dict[str, list[Tie]] = {}
        for tie in ties:
            self._blocks.setdefault(_block_of(model, tie.name), []).append(tie)
        self._parts = _replay.parts_of(model, list(self._blocks))
        stacks = stacks_in(model)
        self._mixtures = {model.get_submodule(name.rpartition(".")[0]) for name in stacks}
        self._experts = {layer for stack in stacks.values() for layer in stack}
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
                while batch.calls and batch.calls[0].block not in self._blocks:
                    call = batch.calls.popleft()
                    call.replay(self._model, call.inputs())
            _passes.drop_packed_copies()
            block = self._next_block()
            found = {tie.name: Inputs(tie.shape[1], tie.device) for tie in self._blocks[block]}
            for batch in self._batches:
                self._observe(block, batch, found)
            for tie in self._blocks.pop(block):
                yield tie, found.pop(tie.name)

    def _next_block(self) -> str:
        """Batches may take different paths, as text with and without an image does. This is the least deep in any."""

        def depth(block: str) -> int:
            return max(places[0] for batch in self._batches if (places := batch.places_of(block)))

        firsts = dict.fromkeys(str(batch.calls[0].block) for batch in self._batches if batch.calls)
        return min(firsts, key=depth, default=next(iter(self._blocks)))

    def _bar(self, items: Iterable[Any], title: str, unit: str) -> Iterable[Any]:
        from tqdm.auto import tqdm

        bar: Iterable[Any] = tqdm(items, title, unit=unit, disable=not self._progress)
        return bar

    def _record(self, batch: Any) -> _Batch:
        model = self._model
        args, kwargs = _arguments_of(batch, next(model.parameters(), torch.empty(0)).device)
        with ExitStack() as hooks:
            for name, module in model.named_modules():
                if multiply_adds(module) > 0:
                    hooks.enter_context(module.register_forward_hook(functools.partial(self._count, name)))
            return _Batch(_replay.record(model, self._parts, args, kwargs), Padding(model, args, kwargs))

    def _count(self, name: str, module: nn.Module, _: Any, output: Any) -> None:
        self.multiply_adds[name] += multiply_adds(module, next(tensors_in(output), torch.empty(0)))

    def _observe(self, block: str, batch: _Batch, found: dict[str, Inputs]) -> None:
        """Runs ahead to the block's last call, since it may have several, as ALBERT's has."""
        calls = list(batch.calls)[: max(batch.places_of(block), default=-1) + 1]
        mixtures = self._mixtures.intersection(self._model.get_submodule(block).modules())
        for call in calls:
            inputs = call.inputs()
            with ExitStack() as hooks:
                for mixture in mixtures:
                    hook = functools.partial(batch.padding.unrouted, inputs)
                    hooks.enter_context(mixture.register_forward_pre_hook(hook, with_kwargs=True))
                for tie in self._blocks[block]:
                    see = functools.partial(self._see, found[tie.name], batch.padding, inputs)
                    for layer in tie.modules:
                        hooks.enter_context(layer.register_forward_pre_hook(see, with_kwargs=True))
                call.replay(self._model, inputs)
        for call in calls:
            call.drop_results()

    def _see(self, seen: Inputs, padding: Padding, inputs: Any, layer: nn.Module, args: Any, kwargs: Any) -> None:
        x = _dense.samples_of(layer, next(tensors_in((args, kwargs))))
        x = x if layer in self._experts else padding.removed(layer, x, inputs)
        for part in x.unbind() if x.is_nested else [x]:
            seen.add(part)
