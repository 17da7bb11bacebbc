"""CUDA's memory through the binding, on a GPU or on the interpreter, and through PyTorch, on a GPU."""

import copy
import ctypes
from ctypes import byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p

import numpy as np
import pytest
import spillway
import spillway.torch as st
import torch
from models import backward, batch_at, sparse_mlp
from spillway import _sparse

DL_CUDA, DL_FLOAT, STREAM_NON_BLOCKING = 2, 2, 1


class ManagedTensor(ctypes.Structure):
    _fields_ = [
        *[("data", c_uint64), ("device_type", c_int32), ("device_id", c_int32), ("ndim", c_int32)],
        *[("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16), ("shape", ctypes.POINTER(c_int64))],
        *[(name, c_uint64) for name in ("strides", "byte_offset", "manager_ctx", "deleter")],
    ]


def cuda(name, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0


class OnDevice:
    """A float32 array that is used only on one stream. The interpreter faults if anything else could race with it."""

    def __init__(self, array, stream):
        self.host, self.stream, self.address = np.array(array, np.float32), stream, c_uint64()
        cuda("cuMemAlloc_v2", byref(self.address), c_size_t(self.host.nbytes))
        self.upload()
        shape = (c_int64 * self.host.ndim)(*self.host.shape)
        self.tensor = ManagedTensor(self.address.value, DL_CUDA, 0, self.host.ndim, DL_FLOAT, 32, 1, shape)

    def upload(self):
        cuda(
            "cuMemcpyHtoDAsync_v2",
            self.address,
            c_void_p(self.host.ctypes.data),
            c_size_t(self.host.nbytes),
            self.stream,
        )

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


def test_the_binding_uses_device_memory_in_place_on_the_given_stream():
    context, stream = c_void_p(), c_void_p()
    cuda("cuInit", 0)
    cuda("cuDevicePrimaryCtxRetain", byref(context), 0)
    cuda("cuCtxPushCurrent_v2", context)
    cuda("cuStreamCreate", byref(stream), STREAM_NON_BLOCKING)
    place = _sparse.Place(1, False, stream.value)
    pattern = _sparse.Pattern(2, 3, np.array([0, 1, 3], np.int32), np.array([2, 0, 1], np.int32))
    layer = _sparse.Layer(pattern, _sparse.Device.cuda, (1, 1))
    arrays = [0.5, -1, 2], [10, 20], [[1, 2, 4], [0, 1, 0]], np.zeros((2, 2)), np.zeros((2, 3)), np.zeros(3)
    values, bias, x, y, dx, dw = (OnDevice(array, stream) for array in arrays)
    for scale in 1, 2:
        values.host *= scale
        values.upload()
        w = scale * np.array([[0, 0, 0.5], [-1, 2, 0]])
        layer.forward(x, y, bias, False, place, values)
        layer.grad_a(y, dx, place, values)
        layer.grad_w(x, y, dw, place)
        np.testing.assert_array_equal(y.read(), x.host @ w.T + bias.host)
        np.testing.assert_array_equal(dx.read(), y.host @ w)
        np.testing.assert_array_equal(dw.read(), (y.host.T @ x.host)[w != 0])
    _sparse.FrozenLayer(pattern, _sparse.Device.cuda, (1, 1), values.host, _sparse.WeightType.float32, 0).forward(
        x, y, None, place
    )
    np.testing.assert_array_equal(y.read(), x.host @ w.T)
    with pytest.raises(spillway.Error, match="another kind of device"):
        _sparse.Layer(pattern, _sparse.Device.cpu, (1, 1), values.host).forward(
            x.host, y, None, False, place=_sparse.Place(1, False, 0)
        )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch needs a real GPU")
def test_a_model_trains_and_serves_on_the_current_stream():
    on_cpu = sparse_mlp()
    x, target = batch_at(0)
    backward(on_cpu, x, target)
    with torch.cuda.stream(torch.cuda.Stream()):
        model = copy.deepcopy(on_cpu).cuda()
        model.zero_grad()
        backward(model, x.cuda(), target.cuda())
        torch.testing.assert_close(
            [each.grad.cpu() for each in model.parameters()], [each.grad for each in on_cpu.parameters()]
        )
        with torch.autocast("cuda"):
            torch.testing.assert_close(model(x.cuda()).cpu().float(), on_cpu(x), atol=0.01, rtol=0)
        torch.testing.assert_close(st.freeze(model)(x.cuda()).cpu(), on_cpu(x))
        torch.testing.assert_close(model.cpu()(x), on_cpu(x))
