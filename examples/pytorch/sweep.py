"""A model's quality against its sparsity, under each method of pruning."""

import copy
from pathlib import Path
from typing import Literal

import spillway.torch as st
import torch
from tasks import Task
from torch import nn

Method = Literal["magnitude", "wanda", "sparsegpt"]

METHODS: dict[Method, str] = {"magnitude": "Magnitude", "wanda": "Wanda", "sparsegpt": "SparseGPT"}
_SHARES = 0.4, 0.5, 0.6, 0.7
_PATTERN = "2:4"


@torch.no_grad()
def _quality(dense: nn.Module, task: Task, method: Method, sparsity: float | str) -> float:
    pruned, calibration = copy.deepcopy(dense), None if method == "magnitude" else task.calibration
    st.sparsify(task.body(pruned), sparsity, method=method, calibration=calibration, progress=False)
    return task.quality(st.freeze(pruned), dense)


def _plot(rows: dict[str, list[float]], of_dense: float, title: str, measure: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.axhline(of_dense, color="gray", linestyle="--", label="Dense")
    for index, (name, row) in enumerate(rows.items()):
        axes.plot([100 * share for share in _SHARES], row[:-1], marker="o", color=f"C{index}", label=name)
        axes.plot(50, row[-1], marker="x", linestyle="", color=f"C{index}", label=f"{name}, {_PATTERN}")
    axes.set(xlabel="sparsity (%)", ylabel=measure, yscale="log" if measure == "perplexity" else "linear")
    axes.set_title(title, parse_math=False)
    figure.legend(loc="outside right center")
    figure.savefig(path)


def sweep(dense: nn.Module, task: Task, title: str, path: Path) -> None:
    """Prints a table as it goes, and then plots it."""
    with torch.no_grad():
        of_dense = task.quality(dense, dense)
    print(f"{task.measure}, which is {of_dense:.3f} when dense")
    print(f"{'':10}" + "".join(f"{share:14.0%}" for share in _SHARES) + f"{_PATTERN:>14}")
    rows: dict[str, list[float]] = {}
    for method, name in METHODS.items():
        print(f"{name:10}", end="", flush=True)
        rows[name] = row = []
        for sparsity in *_SHARES, _PATTERN:
            row.append(_quality(dense, task, method, sparsity))
            print(f"{row[-1]:14.3f}", end="", flush=True)
        print()
    _plot(rows, of_dense, title, task.measure, path)
