"""What `spillway.sparse` takes for an array."""

import numbers
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LISTS = (list, tuple, range)
_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")


def is_scipy(given: object) -> bool:
    """Other libraries' matrices have SciPy's method names, but not their meaning."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(given))


def is_wide(array: NDArray[Any]) -> bool:
    return array.dtype.kind == "f" and array.itemsize > 4


def _gives_its_memory(given: Any) -> bool:
    if any(hasattr(given, protocol) for protocol in _PROTOCOLS):
        return not is_scipy(given)
    try:
        memoryview(given).release()
    except TypeError:
        return False
    return True


def _arrays_in(given: object) -> Iterator[Any]:
    """Itself, or whatever is not a number in its nested lists."""
    if isinstance(given, _LISTS):
        if not set(map(type, given)) <= {bool, int, float}:
            for item in given:
                yield from _arrays_in(item)
    elif not isinstance(given, numbers.Number):
        yield given


def as_real(name: str, given: Any) -> NDArray[Any]:
    if type(given) is not np.ndarray:
        for part in _arrays_in(given):
            # NumPy would index it element by element, which on a lazy or sparse array may never end.
            if not _gives_its_memory(part):
                kind = f"{type(part).__module__}.{type(part).__qualname__}"
                raise TypeError(f"{name} can't be made of a {kind}; convert it to a NumPy array first")
    array = np.asarray(given)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def as_operand(name: str, given: Any) -> NDArray[Any]:
    """A list of Python's own floats becomes float32, since nobody chose float64 for them. An array keeps its type."""
    array = as_real(name, given)
    if isinstance(given, _LISTS) and not any(is_wide(np.asarray(part)) for part in _arrays_in(given)):
        return array.astype(np.float32) if is_wide(array) else array
    return array
