"""Catches a hand-written average that mixes the entries of two patterns.

Such code deep-copies a model, and then blends each of the copy's parameters with the original's. Once a schedule has
moved the original's entries, the two `values` no longer line up, and nothing in that arithmetic would show it.
"""

import weakref
from typing import TYPE_CHECKING, Any

from torch import Tensor

if TYPE_CHECKING:
    from ._linear import SparseLayer

# A blend changes nearly every value, so a few show it.
_SAMPLES = 256


def _sample(layer: "SparseLayer") -> Tensor:
    return layer.values.detach()[:: max(layer.entries // _SAMPLES, 1)].float().nan_to_num().cpu().clone()


def _are_alike(a: Tensor, b: Tensor, least_cosine: float) -> bool:
    return bool(a @ b >= least_cosine * a.norm() * b.norm())


class Family:
    """A sparse layer and its deep copies."""

    def __init__(self) -> None:
        self.members: weakref.WeakSet[SparseLayer] = weakref.WeakSet()

    def __deepcopy__(self, memo: Any) -> "Family":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Family, ()

    def before_move(self, original: "SparseLayer") -> None:
        """A copy that is itself trained has its own reason to change."""
        for member in self.members:
            values = member._parameters.get("values")
            if values is None or values is original.values or values.is_meta or member._is_trained:
                continue
            if member._left_behind is None or not member._left_behind.is_blended(member):
                member._left_behind = LeftBehind(member, original)


class LeftBehind:
    """What a copy's values were when its original's pattern changed."""

    def __init__(self, copy: "SparseLayer", original: "SparseLayer") -> None:
        self._sample = _sample(copy)
        self._original: weakref.ref[SparseLayer] | None = weakref.ref(original)

    def __getstate__(self) -> dict[str, Any]:
        return {"_sample": self._sample, "_original": None}

    def is_blended(self, copy: "SparseLayer") -> bool:
        """Not if it was only cast or scaled, nor if it has taken the original's indices and values whole."""
        if copy.values.is_meta or _are_alike(sample := _sample(copy), self._sample, 0.9999):
            return False
        original = None if self._original is None else self._original()
        if original is None or "values" not in original._parameters:
            return True
        has_its_pattern = copy.col_indices.cpu().equal(original.col_indices.cpu())
        if not (has_its_pattern and _are_alike(sample, _sample(original), 0.9)):
            return True
        self._sample = sample
        return False
