"""Catches a hand-written average that mixes the entries of two patterns.

Such code deep-copies a model, and then blends each of the copy's parameters with the original's. Once a schedule has
moved the original's entries, the two `values` no longer line up, and nothing in that arithmetic would show it.
"""

import weakref
from typing import Any

from torch import Tensor, nn

# A blend changes nearly every value, so a few show it.
_SAMPLES = 256


def _sample(values: Tensor) -> Tensor:
    return values.detach()[:: max(len(values) // _SAMPLES, 1)].float().nan_to_num().cpu().clone()


class Family:
    """A sparse layer and its deep copies."""

    def __init__(self) -> None:
        self.members: weakref.WeakSet[nn.Module] = weakref.WeakSet()

    def __deepcopy__(self, memo: Any) -> "Family":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Family, ()

    def note_move(self, values: Tensor) -> None:
        """A copy that is itself trained has its own reason to change."""
        for member in self.members:
            own = member._parameters.get("values")
            if own is not None and own is not values and not own.is_meta and not member._is_trained:
                member._left_behind = member._left_behind or LeftBehind(own)  # type: ignore[assignment]


class LeftBehind:
    """What a copy's values were when its original's pattern changed."""

    def __init__(self, values: Tensor) -> None:
        self._sample = _sample(values)

    def has_changed(self, values: Tensor) -> bool:
        return not _sample(values).equal(self._sample)
