"""What the examples measure with."""

import ctypes
import gc
import math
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


def cold_seconds(contenders: list[Work], device: torch.device, turns: int) -> list[float]:
    """The best turn of each. A served model's other layers push this one out of the caches, and so does `others`.

    On a GPU, reading `others` also keeps the device busy while the host queues the work, so only the device's time counts.
    """
    is_cuda = device.type == "cuda"
    others, best = torch.ones(2**28 if is_cuda else 2**26, device=device), [math.inf] * len(contenders)

    def seconds(work: Work) -> float:
        others.sum()
        if not is_cuda:
            before = time.perf_counter()
            work()
            return time.perf_counter() - before
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1000

    for turn in range(turns):
        # A type that the processor has no instructions for takes seconds.
        best = [
            least if turn > 1 and least > 0.5 else min(least, seconds(work)) for least, work in zip(best, contenders)
        ]
    return best


def in_int8(model: nn.Module) -> nn.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        quantized: nn.Module = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
    return quantized
