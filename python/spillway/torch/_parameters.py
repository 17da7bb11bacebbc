from typing import Any

from .._sparse import Error
from ._values import adopt
from ._weight import Weight


class Parameters(dict[str, Any]):
    """A sparse layer's `_parameters`. Pruning, parametrizations and tying all replace `weight` there."""

    label = "the sparse layer"

    def __contains__(self, name: object) -> bool:
        return name == "weight" or super().__contains__(name)

    def __missing__(self, name: str) -> Any:
        self._check(name)
        raise KeyError(name)

    def __setitem__(self, name: str, value: Any) -> None:
        # `layer.weight += change` ends by putting the weight back.
        if not (name == "weight" and isinstance(value, Weight) and value.layer._parameters is self):
            self._check(name)
            if name == "values":
                adopt(value, self.label)
            super().__setitem__(name, value)

    def __delitem__(self, name: str) -> None:
        self._check(name)
        super().__delitem__(name)

    def _check(self, name: str) -> None:
        if name in ("weight", "weight_orig"):
            raise Error(
                f"{self.label} can't have its `weight` replaced, masked or parametrized. To prune it further, call "
                "spillway.torch.sparsify; to set its values, weight.copy_; otherwise, spillway.torch.densify first"
            )
