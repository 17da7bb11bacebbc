from collections.abc import Iterator
from dataclasses import dataclass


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


@dataclass(frozen=True, repr=False)
class Report:
    """What `sparsify` did to each linear layer, and why. It prints as a table."""

    layers: tuple[LayerReport, ...]

    def __iter__(self) -> Iterator[LayerReport]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def __repr__(self) -> str:
        rows = [("layer", "out x in", "sparsity", "dense bytes", "bytes", "now", "why")]
        for layer in self:
            sizes = (
                "{} x {}".format(*layer.shape),
                f"{layer.sparsity:.1%}",
                f"{layer.dense_bytes:,}",
                f"{layer.bytes:,}",
            )
            rows.append((layer.name, *sizes, "sparse" if layer.is_sparse else "dense", layer.reason))
        totals = f"{sum(layer.dense_bytes for layer in self):,}", f"{sum(layer.bytes for layer in self):,}"
        rows.append(("total", "", "", *totals, f"{sum(layer.is_sparse for layer in self)} of {len(self)}", ""))
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = (
            "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<>>>><<", widths)) for row in rows
        )
        return "\n".join(line.rstrip() for line in lines)
