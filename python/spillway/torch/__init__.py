"""Sparse linear layers for PyTorch, and the means to prune, train, save and serve a model that has them."""

from typing import TYPE_CHECKING

from . import _averaging  # noqa: F401, which registers its hook
from ._checkpoint import load_state_dict, state_dict
from ._convert import densify, sparsify
from ._frozen import freeze
from ._linear import SparseLinear
from ._report import LayerReport, Report
from ._schedules import GMP, SET, RigL

if TYPE_CHECKING:
    from ._transformers import TrainerCallback as TrainerCallback

__all__ = [
    "GMP",
    "SET",
    "LayerReport",
    "Report",
    "RigL",
    "SparseLinear",
    "densify",
    "freeze",
    "load_state_dict",
    "sparsify",
    "state_dict",
]


def __getattr__(name: str) -> object:
    """Only `TrainerCallback` needs Transformers."""
    if name != "TrainerCallback":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._transformers import TrainerCallback

    return TrainerCallback
