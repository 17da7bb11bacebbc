"""What a framework does with CUDA's driver, for tests of the binding that run on the interpreter too."""

import contextlib
import ctypes
from ctypes import byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p
from typing import NamedTuple

import numpy as np
from spillway import _sparse

DL_CUDA, DL_CODES = 2, {"i": 0, "f": 2}
STREAM_NON_BLOCKING, CAPTURE_GLOBAL, CAPTURE_RELAXED = 1, 0, 2


def cuda(name, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0, name


def open_device():
    context = c_void_p()
    cuda("cuInit", 0)
    cuda("cuDevicePrimaryCtxRetain", byref(context), 0)
    cuda("cuCtxPushCurrent_v2", context)


class Totals(NamedTuple):
    waits: int
    allocations: int
    live_bytes: int
    live_events: int


def totals():
    """Only the interpreter counts, so on a GPU these stay 0."""
    found = (c_int64 * len(Totals._fields))()
    getattr(ctypes.CDLL("libcuda.so.1"), "spillway_cuda_totals", lambda _: None)(found)
    return Totals(*found)


def new_memory(size):
    address, mode = c_uint64(), ctypes.c_int(CAPTURE_RELAXED)
    cuda("cuThreadExchangeStreamCaptureMode", byref(mode))
    cuda("cuMemAlloc_v2", byref(address), c_size_t(max(size, 1)))
    cuda("cuThreadExchangeStreamCaptureMode", byref(mode))
    return address.value


class Allocator:
    """As PyTorch's does, it caches scratch for its own stream."""

    def __init__(self):
        self.lent, self.fresh, self.is_full = 0, 0, False

    def on(self, cache):
        allocator = self

        class Block:
            def __init__(self, size, is_scratch):
                self.idle = cache.setdefault(size, []) if is_scratch else []
                allocator.fresh += not self.idle
                self.size, self.address = size, self.idle.pop() if self.idle else new_memory(size)
                allocator.lent += size

            def __del__(self):
                allocator.lent -= self.size
                self.idle.append(self.address)

        def allocate(size, device, is_scratch):
            if self.is_full:
                raise MemoryError
            block = Block(size, is_scratch)
            return block.address, block

        return allocate


class Stream:
    """No other stream waits for it, so the interpreter faults if anything could race with its work."""

    def __init__(self, allocator=None):
        self.handle = c_void_p()
        cuda("cuStreamCreate", byref(self.handle), STREAM_NON_BLOCKING)
        self.place = _sparse.Place(1, False, self.handle.value, allocator and allocator.on({}))

    @contextlib.contextmanager
    def capture(self):
        graph, executable = c_void_p(), c_void_p()
        cuda("cuStreamBeginCapture_v2", self.handle, CAPTURE_GLOBAL)
        try:
            yield executable
        finally:
            cuda("cuStreamEndCapture", self.handle, byref(graph))
        cuda("cuGraphInstantiateWithFlags", byref(executable), graph, c_uint64(0))
        cuda("cuGraphDestroy", graph)


class ManagedTensor(ctypes.Structure):
    _fields_ = [
        *[("data", c_uint64), ("device_type", c_int32), ("device_id", c_int32), ("ndim", c_int32)],
        *[("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16), ("shape", ctypes.POINTER(c_int64))],
        *[(name, c_uint64) for name in ("strides", "byte_offset", "manager_ctx", "deleter")],
    ]


class OnDevice:
    def __init__(self, array, stream, dtype=np.float32):
        self.host, self.stream = np.array(array, dtype), stream.handle
        self.address = c_uint64(new_memory(self.host.nbytes))
        self.write(self.host)
        shape, kind = (c_int64 * self.host.ndim)(*self.host.shape), self.host.dtype
        self.tensor = ManagedTensor(
            self.address, DL_CUDA, 0, self.host.ndim, DL_CODES[kind.kind], 8 * kind.itemsize, 1, shape
        )

    def write(self, array):
        self.host[...] = array
        cuda(
            "cuMemcpyHtoDAsync_v2",
            self.address,
            c_void_p(self.host.ctypes.data),
            c_size_t(self.host.nbytes),
            self.stream,
        )
        cuda("cuStreamSynchronize", self.stream)

    def read(self):
        cuda(
            "cuMemcpyDtoHAsync_v2",
            c_void_p(self.host.ctypes.data),
            self.address,
            c_size_t(self.host.nbytes),
            self.stream,
        )
        cuda("cuStreamSynchronize", self.stream)
        return self.host

    def __dlpack__(self, **_):
        new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)
        return new_capsule(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(self.tensor), b"dltensor", None)
