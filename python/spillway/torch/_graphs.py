"""Which layers CUDA graphs hold. A graph has the addresses of W, so a change has to be made there, or be refused."""

import gc
import math
import sys
import time
import weakref

import torch
from torch import Tensor

from .. import _sparse
from ._native import place_of

# By where a training layer's col_indices lie, or by a frozen layer's packed W.
_watches: weakref.WeakKeyDictionary[object, _sparse.GraphWatch] = weakref.WeakKeyDictionary()

_refused: weakref.WeakSet[object] = weakref.WeakSet()
_last_refusal = -math.inf

REMEDY = "Delete the graphs that captured it first, or under reduce-overhead, call torch.compiler.reset()"


def note_use(owner: object, operand: Tensor) -> None:
    """For each pass on CUDA."""
    (_watches.get(owner) or _watches.setdefault(owner, _sparse.GraphWatch())).note(
        operand.device.index, place_of(operand)
    )


def hold(owner: object) -> bool:
    watch = _watches.get(owner)
    return watch is not None and watch.is_held()


def still_hold(owner: object) -> bool:
    """For a refusal. A graph that was just deleted may await the collector, and the driver tells of its end later."""
    global _last_refusal
    # A load goes on to the model's other layers, and need not wait for each. A second try does wait.
    if hold(owner) and (owner in _refused or time.monotonic() > _last_refusal + 1):
        gc.collect()
        torch.cuda.synchronize()
        deadline = time.monotonic() + 0.5
        while hold(owner) and time.monotonic() < deadline:
            time.sleep(0.005)
    if is_held := hold(owner):
        _last_refusal = time.monotonic()
        _refused.add(owner)
    return is_held


def _sweep(phase: str, details: dict[str, int]) -> None:
    """So that memory returns after `gc.collect()`, even if no sparse layer runs again."""
    if phase == "stop" and details["generation"] == 2 and not sys.is_finalizing():
        _sparse.GraphWatch.sweep()


gc.callbacks.append(_sweep)
