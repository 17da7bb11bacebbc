"""Arguments and results, which are dicts, lists and tuples of one another."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor


def mapped(change: Callable[[Any], Any], nest: Any, kind: type = Tensor) -> Any:
    """A copy, in which each item of that kind is changed. A subclass of those containers is left as it is."""
    if type(nest) is dict:
        return {key: mapped(change, each, kind) for key, each in nest.items()}
    if type(nest) in (list, tuple):
        return type(nest)(mapped(change, each, kind) for each in nest)
    return change(nest) if isinstance(nest, kind) else nest


def tensors_in(nest: Any) -> Iterator[Tensor]:
    if isinstance(nest, Tensor):
        yield nest
    elif isinstance(nest, (dict, list, tuple)):
        for each in nest.values() if isinstance(nest, dict) else nest:
            yield from tensors_in(each)
