"""A model's sparse layers together with their optimizer, so that a change of pattern reaches both."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from .._sparse import Error
from . import _dense, _distributed
from ._convert import make_sparse, move, set_block
from ._frozen import Frozen
from ._linear import SparseLayer
from ._patterns import Distribution, carry, checked_block
from ._state import Csr
from ._survey import Patterns, Tie, survey
from ._targets import LEAST_TO_TRAIN, choose
from ._values import Values


def layer_of(tie: Tie) -> SparseLayer:
    return cast(SparseLayer, tie.first)


def _in_place_of(old: Tensor | None, new: Tensor) -> Tensor:
    """A CUDA graph of a whole step has the addresses of the gradient and of the optimizer's state."""
    return old.copy_(new) if old is not None and old.is_cuda and old.shape == new.shape else new


class Trainee:
    """Makes the chosen layers sparse, with all of their nonzeros. `densities` are those that `sparsity` asks for."""

    def __init__(
        self,
        model: nn.Module,
        optimizer: Optimizer,
        sparsity: float | None,
        distribution: Distribution,
        include: Patterns,
        exclude: Patterns,
        block: Sequence[int],
        force: bool,
    ) -> None:
        if isinstance(optimizer, torch.optim.LBFGS):
            raise TypeError("LBFGS has one history for all parameters, which can't follow a change of pattern")
        self.model, self.wrapper = _distributed.unwrap(model)
        self.group = _distributed.group_of(self.wrapper)
        self.optimizer = optimizer
        block = checked_block(block)
        ties = survey(self.model, include, exclude)
        for tie in ties:
            if include is None and type(tie.first) is nn.Conv2d:
                tie.obstacle = tie.obstacle or "it is a convolution that `include` does not name"
            weight = None if tie.obstacle else self._parameter_of(tie)
            if weight is not None and type(weight) not in (nn.Parameter, Values):
                raise TypeError(f"{tie.name} is sharded, and its pattern can't change")
            if weight is not None and not (weight.requires_grad and self._group_with(weight)):
                tie.obstacle = "the optimizer does not train it"
        self.densities = choose(ties, sparsity, distribution, force, LEAST_TO_TRAIN)
        self.ties = [tie for tie in ties if tie.name in self.densities]
        if not self.ties:
            reasons = "; ".join(f"{tie.name}: {tie.obstacle}" for tie in ties[:5])
            raise ValueError(f"the model has no layer to train sparse. {reasons}")
        with _distributed.rebuilding(self.model, self.wrapper):
            for tie in self.ties:
                set_block(tie, block)
                if not isinstance(tie.first, SparseLayer):
                    self._make_sparse(tie, block)

    def trained(self, ties: Sequence[Tie]) -> list[Tie]:
        """Those that may change now."""
        present = set(self.model.modules()) if ties else set()
        for tie in ties:
            if tie.first not in present or isinstance(tie.first, Frozen):
                raise Error(f"{tie.name} was frozen or swapped after the schedule was made. Make it again")
        return [tie for tie in ties if layer_of(tie).values.requires_grad]

    def change(self, ties: Sequence[Tie], new_places: Callable[[Tie], Tensor]) -> None:
        with _distributed.rebuilding(self.model, self.wrapper):
            for tie in ties:
                values, old, new = layer_of(tie).values, layer_of(tie)._places(), new_places(tie)
                gradient = None if values.grad is None else carry(values.grad, old, new)
                move(tie, new)
                values.grad = None if gradient is None else _in_place_of(values.grad, gradient)
                state = self.optimizer.state.get(values, {})
                for key, tensor in state.items():
                    if isinstance(tensor, Tensor) and tensor.shape == old.shape:
                        # Rprop would never grow a step of 0.
                        fill = self._group_with(values)["lr"] if key == "step_size" else 0
                        state[key] = _in_place_of(tensor, carry(tensor, old, new, fill))

    def check(self) -> None:
        _distributed.check_patterns(self.model, self.group)

    def _parameter_of(self, tie: Tie) -> Tensor:
        return tie.first.values if isinstance(tie.first, SparseLayer) else _dense.parameter_of(tie.first, "weight")

    def _group_with(self, parameter: Tensor) -> dict[str, Any]:
        groups = self.optimizer.param_groups
        return next((group for group in groups if any(each is parameter for each in group["params"])), {})

    def _make_sparse(self, tie: Tie, block: tuple[int, int]) -> None:
        dense, weight, places = tie.first, self._parameter_of(tie), _dense.kept_places(tie.first)
        pruned_biases = {name: layer._parameters.get("bias_orig") for name, layer in tie.layers.items()}
        make_sparse(self.model, tie, Csr.at(places, _dense.weight_of(tie.first)), block)

        def gathered(tensor: Tensor) -> Tensor:
            return _dense.as_matrix(dense, tensor).flatten()[places] if tensor.dim() > 0 else tensor

        state = self._replace(weight, layer_of(tie).values)
        tensors = {key: tensor for key, tensor in state.items() if isinstance(tensor, Tensor)}
        # A state that is factored, as Adafactor's is, starts again.
        if all(tensor.shape in (weight.shape, ()) for tensor in tensors.values()):
            state.update({key: gathered(tensor) for key, tensor in tensors.items()})
        else:
            state.clear()
        for name, bias in pruned_biases.items():
            if bias is not None:
                self._replace(bias, tie.layers[name].get_parameter("bias"))

    def _replace(self, old: Tensor, new: Tensor) -> dict[str, Any]:
        """Returns its state."""
        parameters = self._group_with(old).get("params", [])
        parameters[:] = [new if each is old else each for each in parameters]
        if old in self.optimizer.state:
            self.optimizer.state[new] = self.optimizer.state.pop(old)
        state: dict[str, Any] = self.optimizer.state.get(new, {})
        return state
