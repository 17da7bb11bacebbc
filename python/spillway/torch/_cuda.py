"""PyTorch's CUDA memory, streams and graphs, as the library needs them."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")

_CAPTURE_MODE_RELAXED = 2


def is_capturing(device: torch.device) -> bool:
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        return torch.cuda.is_current_stream_capturing()


def outside_graphs(action: Callable[[], Result]) -> Result:
    """Runs it on a thread of its own, and so on the default stream.

    A capture forbids this thread to wait for the device. And while `reduce-overhead` warms up or records, what this
    thread allocates goes to the graph's private pool, where only the graph's outputs may outlive the call.
    """

    # An executor would refuse work once the main thread has ended.
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            mode = ctypes.c_int(_CAPTURE_MODE_RELAXED)
            ctypes.CDLL("libcuda.so.1").cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
            outcome.set_result(action())
        except BaseException as error:  # noqa: BLE001  the caller raises it
            outcome.set_exception(error)

    threading.Thread(target=run).start()
    return outcome.result()


def allocate(size: int, index: int, is_scratch: bool) -> tuple[int, Tensor]:
    """Its address, and what the library holds for as long as it needs the memory."""
    device = torch.device("cuda", index)

    def for_any_stream() -> Tensor:
        memory = torch.empty(size, dtype=torch.uint8, device=device)
        # The caching allocator hands out memory whose last user may still be running on the same stream.
        torch.cuda.current_stream(device).synchronize()
        return memory

    memory = torch.empty(size, dtype=torch.uint8, device=device) if is_scratch else outside_graphs(for_any_stream)
    return memory.data_ptr(), memory


def cold_seconds(device: torch.device, action: Callable[[], object]) -> float:
    """The device's time for it, with W in no cache, as it is in a model."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    stream = torch.cuda.current_stream(device)
    # Reading leaves no dirty lines for the action to write back. It is repeated to keep the device busy while the host
    # queues the action, so that Python's time does not count.
    others = torch.empty(
        torch.cuda.get_device_properties(device).L2_cache_size // 2, dtype=torch.float32, device=device
    )
    for _ in range(12):
        others.sum()
    start.record(stream)
    action()
    end.record(stream)
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000
