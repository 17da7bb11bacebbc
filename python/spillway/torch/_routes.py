"""Chooses how a pass runs: by one of the sparse kernels, or by PyTorch's dense product.

The library's model of a GPU's costs is only arithmetic, so there each route is timed once, on the user's own device.
"""

import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from . import _cuda
from ._table import table

DENSE = "dense"

# A CPU's costs have been measured, and its results must not depend on a timing.
_TIMED_DEVICES = {"cuda"}
_MOST_TOKENS = 4096
_TURNS = 5
# Another route has to beat the model's by more than the noise.
_MARGIN = 0.95
# Of the norm. Float32's allows for TF32.
_TOLERANCES = {torch.float32: 2e-3, torch.float16: 4e-3, torch.bfloat16: 2e-2}


class Kind(NamedTuple):
    """Layers of one kind share their timings."""

    work: str
    shape: tuple[int, int]
    sparsity_percent: int
    block: tuple[int, int]
    # None in training, where W is rounded to the activations' type.
    weights: torch.dtype | None
    device: torch.device


class Pass(Protocol):
    """One pass of one layer."""

    @property
    def kind(self) -> Kind: ...

    def routes(self, x: Tensor) -> Sequence[str]: ...

    def modelled(self, x: Tensor) -> str: ...

    def run(self, route: str, /, *operands: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Route:
    """What was chosen for a kind of layer and a range of tokens."""

    kind: Kind
    dtype: torch.dtype
    # The range ends here and starts above half of it. The last one has no end.
    tokens: int
    chosen: str
    # Of each route that was timed. With none, the model chose.
    seconds: dict[str, float] = field(default_factory=dict)
    # Those whose result was not the dense product's.
    dropped: tuple[str, ...] = ()
    # If not, a later call that is free to time the routes will.
    is_final: bool = False


@dataclass(frozen=True, repr=False)
class Routes:
    """It prints as a table."""

    routes: tuple[Route, ...]

    def __iter__(self) -> Iterator[Route]:
        return iter(self.routes)

    def __len__(self) -> int:
        return len(self.routes)

    def __repr__(self) -> str:
        rows = [["pass", "out x in", "sparsity", "device", "type", "tokens", "runs by", "why"]]
        for each in self:
            kind, least = each.kind, each.tokens // 2 + 1
            tokens = (
                f"{least} or more" if each.tokens == _MOST_TOKENS else "-".join(map(str, sorted({least, each.tokens})))
            )
            times = [f"{route} {seconds * 1e6:,.0f} us" for route, seconds in each.seconds.items()]
            why = ", ".join([*times, *(f"{route} is wrong" for route in each.dropped)]) or "the cost model"
            types = [str(dtype).removeprefix("torch.") for dtype in (each.dtype, kind.weights) if dtype is not None]
            shape, sparsity = "{} x {}".format(*kind.shape), f"{kind.sparsity_percent}%"
            rows.append([kind.work, shape, sparsity, str(kind.device), " by ".join(types), tokens, each.chosen, why])
        return table(rows, "<>><<><<")


_known: dict[tuple[Kind, torch.dtype, int], Route] = {}
# Two timings at once would spoil each other.
_timing = threading.Lock()


def routes() -> Routes:
    """How each kind of sparse layer has run on a GPU so far, and why."""
    return Routes(tuple(_known.values()))


def run_fastest(work: Pass, *operands: Tensor) -> Tensor:
    """The operands have the same samples, and none is empty."""
    x = operands[0]
    if ("cuda" if x.is_cuda else "cpu") not in _TIMED_DEVICES:
        return work.run(work.modelled(x), *operands)
    tokens = min(1 << (x.numel() // x.shape[-1] - 1).bit_length(), _MOST_TOKENS)
    key = work.kind, x.dtype, tokens
    route, is_deterministic = _known.get(key), torch.are_deterministic_algorithms_enabled()
    if route is None or not route.is_final or is_deterministic:
        if is_deterministic or _cuda.is_capturing(x.device):
            chosen = work.modelled(x)
            chosen = DENSE if route is not None and chosen in route.dropped else chosen
            _known.setdefault(key, Route(*key, chosen))
            return work.run(chosen, *operands)
        with _timing:
            route = _known.get(key)
            if route is None or not route.is_final:
                route = _known[key] = _timed(work, tokens, operands)
    return work.run(route.chosen, *operands)


def _seconds(device: torch.device, action: Callable[[], object]) -> float:
    if device.type == "cuda":
        return _cuda.cold_seconds(device, action)
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _differs(found: Tensor, expected: Tensor, tolerance: float) -> bool:
    """W itself may hold Inf or NaN, which then have to be in the same places."""
    is_finite = expected.isfinite()
    error, size = ((each.where(is_finite, 0)).norm(dtype=torch.float32) for each in (found - expected, expected))
    return not (error <= tolerance * size and not found[~is_finite].isfinite().any())


def _timed(work: Pass, tokens: int, given: Sequence[Tensor]) -> Route:
    """On operands of its own, since a warm-up's may be zeros. It leaves PyTorch's generators as they were."""
    x = given[0]
    generator, samples = torch.Generator(x.device).manual_seed(0), min(x.numel() // x.shape[-1], tokens)
    operands = [each.new_empty((samples, each.shape[-1])).uniform_(-1, 1, generator=generator) for each in given]
    modelled, seconds, dropped = work.modelled(x), {}, []
    try:
        expected = work.run(DENSE, *operands)
        for route in work.routes(x):
            if route != DENSE and _differs(work.run(route, *operands), expected, _TOLERANCES[x.dtype]):
                dropped.append(route)
                warnings.warn(
                    f"on {x.device}, the {route} kernel for {work.kind.work} of a {work.kind.shape} layer differs from "
                    f"the dense product at {samples} tokens of {x.dtype}, so it is not used. Please report this"
                )
                continue
            seconds[route] = min(_seconds(x.device, lambda: work.run(route, *operands)) for _ in range(_TURNS))  # noqa: B023
    except torch.OutOfMemoryError:
        # The pass itself may well fit.
        return Route(work.kind, x.dtype, tokens, DENSE if modelled in dropped else modelled, {}, tuple(dropped), True)
    chosen = min(seconds, key=lambda route: seconds[route] * (_MARGIN if route == modelled else 1))
    return Route(work.kind, x.dtype, tokens, chosen, seconds, tuple(dropped), True)
