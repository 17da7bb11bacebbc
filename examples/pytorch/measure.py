"""What prune.py and serve.py measure with."""

import ctypes
import gc
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

Work = Callable[[], object]


def heap_bytes() -> int:
    """Counts packed copies too, which are not tensors."""

    class Heap(ctypes.Structure):
        _fields_ = [("counts", ctypes.c_size_t * 10)]

    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Heap
    gc.collect()
    counts = mallinfo2().counts
    return int(counts[4] + counts[7])


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if "model name" in line), "")


def milliseconds(contenders: dict[str, Work], turns: int) -> dict[str, float]:
    """They take turns, so that a slow spell of the machine's falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(1 + turns):
        fastest = min((each[-1] for each in times.values() if each), default=0)
        for name, work in contenders.items():
            # A type that the processor has no instructions for takes seconds, and loses whatever the noise.
            if turn == 0 or times[name][0] < max(10 * fastest, 2000):
                start = time.perf_counter()
                work()
                times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(each[1:] or each) for name, each in times.items()}


def in_int8(model: nn.Module) -> nn.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        quantized: nn.Module = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
    return quantized
