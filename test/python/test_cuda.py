"""The binding on CUDA, as PyTorch's operators call it. These run on a GPU, or else on the interpreter."""

import gc

import numpy as np
import pytest
import spillway
from cuda_driver import Allocator, OnDevice, Stream, cuda, open_device, totals
from numpy.testing import assert_array_equal
from spillway import _sparse

CUDA = _sparse.Device.cuda


@pytest.fixture(autouse=True, scope="module")
def device():
    open_device()


class Weights:
    """Small whole numbers, so that every sum is exact."""

    def __init__(self, stream, shape=(24, 20), entries=150):
        self.shape, self.random = shape, np.random.default_rng(0)
        self.indices = OnDevice(np.zeros(shape[0] + 1), stream, np.int32), OnDevice(np.zeros(entries), stream, np.int32)
        self.values = OnDevice(np.zeros(entries), stream)
        self.move_entries()
        self.pattern = _sparse.Pattern(*shape, *(each.host for each in self.indices))

    def draw(self, *shape):
        return self.random.integers(-3, 4, shape)

    def move_entries(self):
        places = np.sort(self.random.choice(np.prod(self.shape), len(self.values.host), replace=False))
        self.rows, self.columns = np.divmod(places, self.shape[1])
        self.indices[0].write(np.searchsorted(self.rows, np.arange(self.shape[0] + 1)))
        self.indices[1].write(self.columns)
        self.values.write(self.draw(len(places)))

    def dense(self):
        w = np.zeros(self.shape)
        w[self.rows, self.columns] = self.values.host
        return w

    def frozen(self):
        return _sparse.FrozenLayer(self.pattern, CUDA, (1, 1), self.values.host, _sparse.WeightType.float16, 0)


class Step:
    """One stream's operands, for the three passes and a frozen layer."""

    def __init__(self, w, stream, batch=5, dtype=np.float32):
        self.w, self.place, self.frozen_w, (rows, columns) = w, stream.place, w.dense(), w.shape
        self.x, self.dx = (OnDevice(w.draw(batch, columns), stream, dtype) for _ in range(2))
        self.dy, self.y, self.served = (OnDevice(w.draw(batch, rows), stream, dtype) for _ in range(3))
        self.bias, self.dw = OnDevice(w.draw(rows), stream), OnDevice(w.values.host, stream)

    def run(self, layer, frozen):
        layer.forward(self.w.indices, self.w.values, self.x, self.bias, self.y, self.place)
        layer.grad_a(self.w.indices, self.w.values, self.dy, self.dx, self.place)
        layer.grad_w(self.w.indices, self.x, self.dy, self.dw, self.place)
        frozen.forward(self.x, self.served, None, self.place)

    def check(self):
        x, dy, w = self.x.host.astype(float), self.dy.host.astype(float), self.w.dense()
        assert_array_equal(self.y.read(), x @ w.T + self.bias.host)
        assert_array_equal(self.dx.read(), dy @ w)
        assert_array_equal(self.dw.read(), (dy.T @ x)[self.w.rows, self.w.columns])
        assert_array_equal(self.served.read(), x @ self.frozen_w.T)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("has_allocator", [True, False])
def test_a_captured_step_replays_with_new_values_and_a_new_pattern(dtype, has_allocator):
    stream = Stream(Allocator() if has_allocator else None)
    w = Weights(stream)
    step, layer, frozen = Step(w, stream, dtype=dtype), _sparse.CsrLayer(w.pattern, CUDA, (1, 1)), w.frozen()
    with stream.capture() as graph:
        step.run(layer, frozen)
    for change in lambda: None, lambda: w.values.write(w.draw(150)), w.move_entries:
        assert not layer.is_stale()
        change()
        step.x.write(w.draw(5, 20))
        cuda("cuGraphLaunch", graph, stream.handle)
        step.check()
    assert layer.is_stale()
    cuda("cuGraphExecDestroy", graph)


def test_eight_streams_share_a_layer_whose_warm_steps_neither_wait_nor_allocate():
    allocator = Allocator()
    streams = [Stream(allocator) for _ in range(8)]
    w = Weights(streams[0])
    steps = [Step(w, stream, batch) for stream, batch in zip(streams, [1, 2, 5, 9, 20, 33, 70, 100])]
    _sparse.CsrLayer(w.pattern, CUDA, (1, 1))
    before, layer, frozen = totals(), _sparse.CsrLayer(w.pattern, CUDA, (1, 1)), w.frozen()
    steps[0].run(layer, frozen)
    held = allocator.lent
    for step in steps:
        step.run(layer, frozen)
    # Every batch uses one packed copy for each pass, and scratch goes back at once.
    assert allocator.lent == held > 0
    assert totals().allocations - before.allocations in (allocator.fresh, 0)

    warm, fresh = totals(), allocator.fresh
    for step in steps:
        step.run(layer, frozen)
    assert (totals(), allocator.fresh) == (warm, fresh)
    for step in steps:
        step.check()

    del layer, frozen
    assert allocator.lent == 0 and totals().live_events == before.live_events


def test_a_graph_keeps_the_memory_of_a_layer_that_is_gone():
    allocator = Allocator()
    stream = Stream(allocator)
    w = Weights(stream)
    step = Step(w, stream)
    with stream.capture() as graph:
        step.run(_sparse.CsrLayer(w.pattern, CUDA, (1, 1)), w.frozen())
    cuda("cuGraphLaunch", graph, stream.handle)
    step.check()
    assert allocator.lent > 0
    cuda("cuGraphExecDestroy", graph)
    cuda("cuCtxSynchronize")
    _sparse.GraphWatch.sweep()
    assert allocator.lent == 0


def test_a_watch_is_held_for_as_long_as_a_graph_that_noted_it():
    stream, watch = Stream(Allocator()), _sparse.GraphWatch()
    watch.note(0, stream.place)
    assert not watch.is_held()
    with stream.capture() as graph:
        watch.note(0, stream.place)
    assert watch.is_held()
    cuda("cuGraphExecDestroy", graph)
    cuda("cuCtxSynchronize")
    assert not watch.is_held()


def test_a_frozen_layer_can_be_unpacked_during_a_capture():
    stream = Stream(Allocator())
    frozen = Weights(stream).frozen()
    frozen.upload(0, stream.place)
    expected = frozen.unpack()
    with stream.capture() as graph:
        found = frozen.unpack()
    cuda("cuGraphExecDestroy", graph)
    np.testing.assert_equal(found, expected)


def test_the_allocators_own_error_comes_out_and_the_layer_goes_on():
    allocator = Allocator()
    stream = Stream(allocator)
    w = Weights(stream)
    step, layer, frozen = Step(w, stream), _sparse.CsrLayer(w.pattern, CUDA, (1, 1)), w.frozen()
    for _ in "cold", "warm":
        allocator.is_full = True
        with pytest.raises(MemoryError):
            step.run(layer, frozen)
        allocator.is_full = False
        step.run(layer, frozen)
        step.check()
    del layer, frozen
    gc.collect()
    assert allocator.lent == 0


@pytest.mark.parametrize("shape", [(300, 40), (7, 4200)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_parts_of_the_dense_route_read_the_indices_as_they_are(shape, dtype):
    stream = Stream(Allocator())
    w = Weights(stream, shape, 3000)
    layer, step = _sparse.CsrLayer(w.pattern, CUDA, (1, 1)), Step(w, stream, 3, dtype)
    w.move_entries()
    band = OnDevice(np.ones((4, shape[1])), stream, dtype)
    layer.dense_rows(w.indices, w.values, 2, band, stream.place)
    assert_array_equal(band.read(), w.dense()[2:6])

    gradient = w.draw(*shape)
    for first, end in (0, 3), (3, shape[0]):
        layer.sample_rows(w.indices, first, OnDevice(gradient[first:end], stream), step.dw, stream.place)
    assert_array_equal(step.dw.read(), gradient[w.rows, w.columns])

    # Only the sample that has an Inf is taken again, and the Inf reaches only what an entry joins it to.
    w.values.write(np.abs(w.values.host) + 1)
    for operand, result, matrix, bias in (
        (step.x, step.y, w.dense().T, step.bias.host),
        (step.dy, step.dx, w.dense(), 0),
    ):
        expected = result.host.astype(float)
        expected[1] = np.where(matrix[-1] != 0, np.inf, operand.host[1].astype(float) @ matrix + bias)
        operand.host[1, -1] = np.inf
        operand.write(operand.host)
        if operand is step.x:
            layer.mend_forward(w.indices, w.values, operand, step.bias, result, stream.place)
        else:
            layer.mend_grad_a(w.indices, w.values, operand, result, stream.place)
        assert_array_equal(result.read(), expected)


def test_indices_that_have_become_nonsense_touch_no_other_memory():
    stream = Stream()
    w = Weights(stream)
    step, layer = Step(w, stream), _sparse.CsrLayer(w.pattern, CUDA, (1, 1))
    w.indices[0].write([-5] + [0] * 22 + [1, 2**31 - 1])
    w.indices[1].write([-(2**31)] + [*range(19)] + [2**31 - 1] * 130)
    layer.forward(w.indices, w.values, step.x, None, step.y, stream.place)
    layer.grad_w(w.indices, step.x, step.dy, step.dw, stream.place)
    assert np.isfinite(step.y.read()).all() and layer.is_stale()


def test_arrays_on_another_device_are_refused():
    stream = Stream()
    w = Weights(stream)
    step, layer = Step(w, stream), _sparse.CsrLayer(w.pattern, CUDA, (1, 1))
    with pytest.raises(spillway.Error, match="must be on the input's device"):
        layer.forward((w.indices[0].host, w.indices[1]), w.values, step.x, None, step.y, stream.place)
    on_cpu = _sparse.Layer(w.pattern, _sparse.Device.cpu, (1, 1), w.values.host)
    with pytest.raises(spillway.Error, match="another kind of device"):
        on_cpu.forward(step.x.host, step.y, None, False, _sparse.Place(1, False, 0))
