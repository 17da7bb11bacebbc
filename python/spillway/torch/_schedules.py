"""Ways to change the patterns as a model trains. Call `step` after each of the optimizer's."""

import math
import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from .._sparse import Error
from . import _distributed, _ops
from ._convert import pruned_places
from ._patterns import Distribution, largest
from ._survey import Patterns, Tie
from ._trainee import Trainee, layer_of


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


class Schedule(ABC):
    def __init__(self, trainee: Trainee) -> None:
        self._trainee = trainee
        self._steps = 0
        trainee.check()

    def step(self) -> bool:
        """Returns whether any pattern changed. Under DDP every rank must call it, and it checks that they agree."""
        self._trainee.check()
        self._steps += 1
        with torch.no_grad():
            return self._update()

    def state_dict(self) -> dict[str, Any]:
        return {"schedule": type(self).__name__, "steps": self._steps}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        expected = self.state_dict()
        fits = state.keys() == expected.keys() and state["schedule"] == expected["schedule"]
        _require(fits and isinstance(state["steps"], int), f"this is not the state of a {type(self).__name__}")
        self._steps = state["steps"]

    def _prune(self, densities: Mapping[str, float]) -> bool:
        ties = self._trainee.trained(self._trainee.ties)
        before = [layer_of(tie).entries for tie in ties]
        self._trainee.change(ties, lambda tie: pruned_places(tie, densities[tie.name], layer_of(tie).block))
        return before != [layer_of(tie).entries for tie in ties]

    @abstractmethod
    def _update(self) -> bool: ...


class GMP(Schedule):
    """Gradual magnitude pruning (Zhu and Gupta, 2017), on a cubic from step `begin` to `sparsity` at step `end`.

    It swaps dense layers as `sparsify` would at that sparsity, and tells the optimizer.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: Optimizer,
        sparsity: float,
        *,
        end: int,
        begin: int = 0,
        every: int = 100,
        distribution: Distribution = "uniform",
        include: Patterns = None,
        exclude: Patterns = None,
        block: Sequence[int] = (1, 1),
        force: bool = False,
    ) -> None:
        _require(0 <= begin < end and every >= 1, "GMP needs 0 <= begin < end, and every >= 1")
        super().__init__(Trainee(model, optimizer, sparsity, distribution, include, exclude, block, force))
        self._begin, self._end, self._every = begin, end, every
        self._initial = {tie.name: 1 - layer_of(tie).sparsity for tie in self._trainee.ties}

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "initial_densities": dict(self._initial)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        initial = state.get("initial_densities", self._initial)
        _require(initial.keys() == self._initial.keys(), "this is the state of a GMP on other layers")
        super().load_state_dict(state)
        self._initial = dict(initial)

    def _update(self) -> bool:
        since = self._steps - self._begin
        final = self._trainee.densities
        if since <= 0 or (since % self._every != 0 and self._steps != self._end):
            return False
        if self._steps > self._end and not any(map(self._is_behind, self._trainee.ties)):
            return False
        left = max(1 - since / (self._end - self._begin), 0) ** 3
        return self._prune({name: final[name] + (first - final[name]) * left for name, first in self._initial.items()})

    def _is_behind(self, tie: Tie) -> bool:
        """As a layer is that was not being trained when the cubic ended."""
        layer = layer_of(tie)
        return layer.entries > round(self._trainee.densities[tie.name] * layer._grid().count) * math.prod(layer.block)


class _Regrowth(Schedule):
    """Drops a layer's smallest blocks, and grows as many others, at zero."""

    def __init__(
        self,
        model: nn.Module,
        optimizer: Optimizer,
        sparsity: float | None = None,
        *,
        end: int | None = None,
        every: int = 100,
        fraction: float = 0.3,
        seed: int = 0,
        distribution: Distribution = "uniform",
        include: Patterns = None,
        exclude: Patterns = None,
        block: Sequence[int] = (1, 1),
        force: bool = False,
    ) -> None:
        _require(every >= 1 and (end is None or end >= 1), "`every` and `end` must be at least 1")
        _require(0 <= fraction <= 1, f"the fraction must be from 0 to 1, not {fraction}")
        super().__init__(Trainee(model, optimizer, sparsity, distribution, include, exclude, block, force))
        self._end, self._every, self._fraction, self._seed = end, every, fraction, seed
        if sparsity is not None:
            self._prune(self._trainee.densities)
        self._prepare()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._prepare()

    def _update(self) -> bool:
        ties = self._trainee.trained(self._due(self._steps))
        if ties:
            self._trainee.change(ties, self._regrown)
        self._prepare()
        return bool(ties)

    def _regrown(self, tie: Tie) -> Tensor:
        layer = layer_of(tie)
        grid = layer._grid()
        blocks, magnitudes = grid.magnitudes(layer._places(), layer.values)
        decay = 1 if self._end is None else (1 + math.cos(math.pi * self._steps / self._end)) / 2
        count = min(round(self._fraction * decay * len(blocks)), grid.count - len(blocks))
        grown = self._grown(tie, blocks, count)
        return grid.places(torch.cat([blocks[largest(magnitudes, len(blocks) - len(grown))], grown]))

    def _due(self, step: int) -> list[Tie]:
        return self._trainee.ties if step % self._every == 0 and step < (self._end or math.inf) else []

    def _prepare(self) -> None:
        """For the next step."""

    @abstractmethod
    def _grown(self, tie: Tie, taken: Tensor, count: int) -> Tensor: ...


class SET(_Regrowth):
    """Sparse evolutionary training (Mocanu et al., 2018): new entries are random, from `seed`.

    Every so many steps, it replaces a `fraction` of the entries, which falls on a cosine to none at step `end`. Given a
    `sparsity`, it first prunes the model by magnitude, and tells the optimizer.
    """

    def _grown(self, tie: Tie, taken: Tensor, count: int) -> Tensor:
        seed = zlib.crc32(f"{self._seed} {self._steps} {tie.name}".encode())
        return layer_of(tie)._grid().drawn(count, taken, torch.Generator().manual_seed(seed))


class RigL(_Regrowth):
    """RigL (Evci et al., 2020): as SET, but new entries are those whose gradient is largest.

    That is the step's gradient over all of its backward passes and ranks. An update is spread over a few steps, whose
    layers have no more dense elements than the model has entries, or are one layer.
    """

    def see(self, crow_indices: Tensor, col_indices: Tensor, is_copy: bool, x: Tensor, dy: Tensor) -> None:
        def is_its(tie: Tie) -> bool:
            layer = layer_of(tie)
            if not is_copy:
                return any(each.get_buffer("col_indices").is_set_to(col_indices) for each in tie.modules)
            is_alike = layer.in_features == x.shape[-1] and layer.col_indices.equal(col_indices)
            return is_alike and layer.crow_indices.equal(crow_indices)

        for tie in filter(is_its, self._watched):
            if is_copy and sum(map(is_its, self._trainee.ties)) > 1:
                raise Error(
                    f"RigL can't tell {tie.name} from a layer with the same pattern, since a saved-tensor hook copies "
                    "a compiled model's indices. Leave out the hook or torch.compile"
                )
            with torch.no_grad(), torch.autocast(x.device.type, enabled=False):
                self._gradient_of(tie).addmm_(
                    dy.reshape(-1, tie.shape[0]).T.float(), x.reshape(-1, tie.shape[1]).float()
                )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._watched:
            _ops.watchers.add(self)

    def _gradient_of(self, tie: Tie) -> Tensor:
        if tie.name not in self._gradients:
            self._gradients[tie.name] = layer_of(tie).values.new_zeros(tie.shape, dtype=torch.float32)
        return self._gradients[tie.name]

    def _due(self, step: int) -> list[Tie]:
        room = sum(layer_of(tie).entries for tie in self._trainee.ties)
        turns: list[list[Tie]] = []
        for tie in self._trainee.ties:
            if not turns or sum(math.prod(each.shape) for each in [*turns[-1], tie]) > room:
                turns.append([])
            turns[-1].append(tie)
        turn = (step - self._every) % max(self._every, len(turns))
        return turns[turn] if self._every <= step < (self._end or math.inf) and turn < len(turns) else []

    def _prepare(self) -> None:
        self._watched = self._due(self._steps + 1)
        self._gradients: dict[str, Tensor] = {}
        (_ops.watchers.add if self._watched else _ops.watchers.discard)(self)

    def _grown(self, tie: Tie, taken: Tensor, count: int) -> Tensor:
        if tie.name not in self._gradients and layer_of(tie)._is_in_a_graph():
            raise Error(
                f"RigL needs the gradient of {tie.name}, which a CUDA graph does not show it. Use SET, or no graph"
            )
        gradient, grid = self._gradient_of(tie), layer_of(tie)._grid()
        _distributed.add_up(gradient, self._trainee.group)
        # A step that overflowed, or that never reached the layer, says nothing of where to grow.
        if not gradient.any():
            warnings.warn(f"RigL saw no gradient for {tie.name}, so its pattern stays")
        if not (gradient.isfinite().all() and gradient.any()):
            return taken.new_empty(0)
        sums = nn.functional.avg_pool2d(gradient.abs_()[None], grid.block, ceil_mode=True, divisor_override=1)
        return largest(sums.flatten().index_fill_(0, taken, -1), count)
