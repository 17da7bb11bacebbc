"""The experts of a Hugging Face mixture, which keeps each of their two projections as one stacked Parameter.

Each expert gets other tokens, so each becomes a layer of its own. The model's `state_dict` still has the stacks.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from . import _dense, _optimizers, _state
from ._linear import SparseLayer
from ._link import Link
from ._weight import Alias


class Stack(nn.ModuleList):
    """Takes the place of the Parameter, which is [experts, in, out] if it `is_transposed`."""

    is_transposed = False
    # While `unstacked` may yet put it back. It is in a list, so that it is not one of the module's Parameters.
    original: list[nn.Parameter]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if isinstance(value, SparseLayer):
            self.release_original()

    def release_original(self) -> None:
        while self.original:
            _optimizers.note_swap(self.original.pop(), next(self.parameters()), "a stack of experts")

    def turned(self, weight: Tensor) -> Tensor:
        """From the Parameter's order of dimensions to a layer's, and back."""
        return weight.mT if self.is_transposed else weight

    def state_dict(self, *, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> Any:
        destination = super().state_dict(destination=destination, prefix=prefix, keep_vars=keep_vars)
        keys = [f"{prefix}{index}.weight" for index in range(len(self))]
        # The compact form has no dense weights, and an adapter gives them other keys.
        if prefix and not keep_vars and all(key in destination and destination[key].dim() == 2 for key in keys):
            destination[prefix[:-1]] = self._linked([destination.pop(key) for key in keys])
        return destination

    def _linked(self, weights: list[Tensor]) -> Tensor:
        """A write to it reaches the layers, as one to each of their own weights does."""

        def read() -> Tensor:
            return self.turned(torch.stack(weights)).contiguous()

        def write(stacked: Tensor) -> None:
            for weight, new in zip(weights, self.turned(stacked)):
                weight.copy_(new)

        def stamp() -> Callable[[], bool]:
            tests = [layer._stamp() if isinstance(layer, SparseLayer) else lambda: False for layer in self]
            return lambda: all(test() for test in tests)

        sparse = next((layer for layer in self if isinstance(layer, SparseLayer)), None)
        if sparse is None:
            return read()
        link = Link(sparse, read, write, stamp)
        return Alias.of(link.dense, link)


def names_of_stacks(module: nn.Module) -> tuple[str, ...]:
    """Transformers gives these attributes to the experts whose arithmetic `_forward` may replace."""
    if not all(hasattr(module, name) for name in ("has_gate", "has_bias", "is_transposed", "_apply_gate")):
        return ()
    return "gate_up_proj" if module.has_gate else "up_proj", "down_proj"


def stacks_in(model: nn.Module) -> dict[str, Stack]:
    return {name: each for name, each in model.named_modules(remove_duplicate=False) if isinstance(each, Stack)}


def _project(experts: Any, name: str, index: int, x: Tensor) -> Tensor:
    y: Tensor = getattr(experts, name)[index](x)
    return y + getattr(experts, name + "_bias")[index] if experts.has_bias else y


def _forward(experts: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    up, down = names_of_stacks(experts)
    total = torch.zeros_like(hidden_states)
    for index in top_k_index.unique().tolist():
        # The index past the last marks a token that was dropped.
        if index < len(experts.down_proj):
            tokens, ranks = (top_k_index == index).nonzero(as_tuple=True)
            y = _project(experts, up, index, hidden_states[tokens])
            y = _project(experts, down, index, experts._apply_gate(y) if experts.has_gate else experts.act_fn(y))
            if getattr(experts, "has_post_expert_norm", False):
                y = experts._apply_post_expert_norm(y, torch.full_like(tokens, index))
            total.index_add_(0, tokens, (y * top_k_weights[tokens, ranks, None]).to(total.dtype))
    return total


def split_stack(state: dict[str, Any], key: str, stack: Stack) -> None:
    """Gives each expert its own key."""
    if key in state:
        rows, columns = _dense.shape_of(stack[0])
        _state.check_weight(
            key, state[key], (len(stack), *((columns, rows) if stack.is_transposed else (rows, columns)))
        )
        state.update({f"{key}.{index}.weight": each for index, each in enumerate(stack.turned(state.pop(key)))})


def _split_stacks(experts: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for name in names_of_stacks(experts):
        split_stack(state, prefix + name, getattr(experts, name))


def _unstack(experts: Any) -> None:
    """The layers are views of the Parameters."""
    experts._unstacking = list(experts._parameters), experts.register_load_state_dict_pre_hook(_split_stacks).id
    experts.forward = functools.partial(_forward, experts)
    for name in names_of_stacks(experts):
        stacked, stack = experts._parameters.pop(name), Stack()
        stack.is_transposed, stack.original = experts.is_transposed, [stacked]
        for weight in stack.turned(stacked.detach()):
            layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
            layer.weight = nn.Parameter(weight, stacked.requires_grad)
            stack.append(layer)
        experts.add_module(name, stack.train(experts.training))


def _restack(experts: Any, stacks: dict[str, nn.Parameter]) -> None:
    order, hook = experts._unstacking
    del experts._load_state_dict_pre_hooks[hook], experts._unstacking, experts.forward
    for name in stacks:
        del experts._modules[name]
    parameters = experts._parameters | stacks
    experts._parameters = {name: parameters.pop(name) for name in order if name in parameters} | parameters


def _stacks_of(experts: nn.Module) -> dict[str, Stack]:
    return {name: each for name, each in experts.named_children() if isinstance(each, Stack)}


def _can_be_unstacked(experts: nn.Module, holders: Counter[int]) -> bool:
    stacks = [experts._parameters.get(name) for name in names_of_stacks(experts)]
    are_plain = all(type(each) is nn.Parameter and each.dim() == 3 and holders[id(each)] == 1 for each in stacks)
    return bool(stacks) and are_plain and "forward" not in vars(experts)


@contextmanager
def unstacked(model: nn.Module) -> Iterator[None]:
    """Meanwhile every expert is a linear layer. A module whose experts have all stayed dense is then as it was."""
    holders = Counter(id(parameter) for module in model.modules() for parameter in module._parameters.values())
    found = [module for module in model.modules() if _can_be_unstacked(module, holders)]
    for experts in found:
        _unstack(experts)
    try:
        yield
    finally:
        for experts in found:
            _settle(experts)


def _settle(experts: nn.Module) -> None:
    stacks = _stacks_of(experts)
    # A load onto the meta device gives the layers memory that the original does not have.
    if all(stack.original and stack.original[0].is_meta == stack[0].weight.is_meta for stack in stacks.values()):
        _restack(experts, {name: stack.original[0] for name, stack in stacks.items()})
        return
    for stack in stacks.values():
        stack.release_original()
        for layer in stack:
            # Or one dense expert would keep the memory of them all.
            if type(layer) is nn.Linear:
                layer.weight.data = layer.weight.detach().clone(memory_format=torch.contiguous_format)
    restack_dense(experts)


def restack_dense(model: nn.Module) -> None:
    """Stacks the experts of each module that has no sparse or adapted one."""
    for experts in list(model.modules()):
        stacks = _stacks_of(experts)
        if stacks and all(type(layer) is nn.Linear for stack in stacks.values() for layer in stack):
            parameters = {}
            for name, stack in stacks.items():
                weights = [_dense.parameter_of(layer, "weight") for layer in stack]
                parameters[name] = _dense.parameter_like(weights[0], stack.turned(torch.stack(weights)))
                for weight in weights:
                    _optimizers.note_swap(weight, parameters[name], "a stack of experts")
            _restack(experts, parameters)
