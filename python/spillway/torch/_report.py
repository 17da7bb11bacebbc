from collections.abc import Iterator
from dataclasses import dataclass

from ._routes import Routes, routes
from ._table import table


@dataclass(frozen=True)
class LayerReport:
    name: str
    shape: tuple[int, int]
    sparsity: float
    dense_bytes: int
    # Of W in a checkpoint now.
    bytes: int
    is_sparse: bool
    reason: str
    # The norm of the change in its outputs on the calibration data, over theirs.
    error: float | None = None


@dataclass(frozen=True, repr=False)
class Report:
    """What `sparsify` did to each linear layer, and why. It prints as a table, and then their `routes` so far."""

    layers: tuple[LayerReport, ...]
    # The shares of the model's that are in sparse layers, at their dense sizes. Arithmetic is multiply-adds by weights.
    parameter_share: float = 0
    arithmetic_share: float = 0
    notes: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[LayerReport]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def __repr__(self) -> str:
        rows = [["layer", "out x in", "sparsity", "dense bytes", "bytes", "error", "now", "why"]]
        for layer in self:
            sizes = [f"{layer.sparsity:.1%}", f"{layer.dense_bytes:,}", f"{layer.bytes:,}"]
            error, now = "" if layer.error is None else f"{layer.error:.1%}", "sparse" if layer.is_sparse else "dense"
            rows.append([layer.name, "{} x {}".format(*layer.shape), *sizes, error, now, layer.reason])
        totals = f"{sum(layer.dense_bytes for layer in self):,}", f"{sum(layer.bytes for layer in self):,}"
        rows.append(["total", "", "", *totals, "", f"{sum(layer.is_sparse for layer in self)} of {len(self)}", ""])
        shapes = {layer.shape for layer in self if layer.is_sparse}
        chosen = Routes(tuple(each for each in routes() if each.kind.shape in shapes))
        return "\n".join([table(rows, "<>>>>><<"), self.summary(), *([repr(chosen)] if chosen else [])])

    def summary(self) -> str:
        """What follows the table."""
        shares = f"{self.parameter_share:.0%} of the parameters, and {self.arithmetic_share:.0%} of the arithmetic"
        return "\n".join([f"Sparse layers have {shares}.", *self.notes])
