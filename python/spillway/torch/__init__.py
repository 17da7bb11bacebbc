"""Sparse linear layers for PyTorch, and the means to prune, train, save and serve a model that has them."""

import importlib
from typing import TYPE_CHECKING

from . import _averaging  # noqa: F401, which registers its hook
from ._checkpoint import load_state_dict, state_dict
from ._convert import densify
from ._frozen import freeze
from ._linear import SparseLinear
from ._report import LayerReport, Report
from ._routes import routes
from ._schedules import GMP, SET, RigL
from ._sparsify import sparsify

if TYPE_CHECKING:
    from ._loading import from_pretrained as from_pretrained
    from ._publishing import save_pretrained as save_pretrained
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
    "routes",
    "sparsify",
    "state_dict",
]


# Only these need Transformers, which takes seconds to import.
_MODULES = {"TrainerCallback": "._transformers", "from_pretrained": "._loading", "save_pretrained": "._publishing"}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name], __name__), name)
