"""Sparse linear layers for PyTorch, and the means to prune, train, save and serve a model that has them."""

from ._checkpoint import load_state_dict
from ._convert import densify, sparsify
from ._frozen import freeze
from ._linear import SparseLinear
from ._report import LayerReport, Report
from ._schedules import GMP, SET, RigL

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
]
