"""Registering operators with PyTorch's dispatcher."""

from typing import Any

import torch
from torch import Tensor

from ._native import TYPES

_library = torch.library.Library("spillway", "IMPL")


def define_operator(name: str, schema: str, run: Any, fake: Any, backward: Any, save: Any) -> Any:
    torch.library.define(f"spillway::{name}", schema, tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(f"spillway::{name}", "default", run)
    torch.library.register_fake(f"spillway::{name}", fake)
    torch.library.register_autograd(f"spillway::{name}", backward, setup_context=save)
    return getattr(torch.ops.spillway, name).default


def define_composite(name: str, schema: str, run: Any) -> Any:
    """An exported graph keeps it whole, so it can choose its way in each call, as a module's `forward` does."""
    torch.library.define(f"spillway::{name}", schema, tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(f"spillway::{name}", "CompositeImplicitAutograd", run)
    return getattr(torch.ops.spillway, name).default


def autocast(x: Tensor) -> Tensor:
    kind = "cuda" if x.is_cuda else "cpu"
    return x.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) and x.dtype in TYPES else x


def define_autocast(operator: Any) -> None:
    """In the operator and not in the module, so that it holds in an exported graph too. W follows the input's type."""

    def run(x: Tensor, *rest: Any) -> Any:
        x = autocast(x)
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            return operator(x, *rest)

    for key in "AutocastCPU", "AutocastCUDA":
        _library.impl(operator, run, key)
