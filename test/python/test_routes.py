"""The choice between the sparse kernels and PyTorch's product. A GPU makes it by timing, and here the CPU does too."""

import pytest
import spillway.torch as st
import torch
from models import pruned_linear
from spillway.torch import _bands, _cuda, _passes, _routes
from torch import nn
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def timings(monkeypatch):
    """The routes that have been timed. Each takes the seconds that the test gives it."""

    class Timings(list):
        def __init__(self):
            self.seconds = {}

    def seconds(device, action):
        route = next(cell.cell_contents for cell in action.__closure__ if isinstance(cell.cell_contents, str))
        timed.append(route)
        return timed.seconds.get(route, 1.0)

    timed = Timings()
    monkeypatch.setattr(_routes, "_TIMED_DEVICES", {"cpu"})
    monkeypatch.setattr(_routes, "_known", {})
    monkeypatch.setattr(_routes, "_seconds", seconds)
    # The least, so that a layer has several.
    monkeypatch.setattr(_bands, "_BAND_BYTES", {"cpu": 1})
    return timed


def chosen():
    return {(route.kind.work, route.tokens): route.chosen for route in st.routes()}


def passes_of(layer, x, dy):
    x = x.detach().requires_grad_()
    layer.zero_grad()
    y = layer(x)
    y.backward(dy)
    return y.detach(), x.grad, layer.weight.grad * 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("outputs", "has_bias"), [(600, True), (70, False)])
def test_the_dense_route_gives_all_three_passes(timings, dtype, outputs, has_bias):
    timings.seconds = {"dense": 0.5}
    dense = pruned_linear(90, outputs, 0.3).to(dtype)
    dense.bias = dense.bias if has_bias else None
    layer, mask = st.SparseLinear.from_dense(dense), dense.weight != 0
    x, dy = torch.randn(90, 3, 7, dtype=dtype).movedim(0, -1), torch.randn(3, 7, outputs, dtype=dtype)
    with torch.profiler.profile() as profile:
        found = passes_of(layer, x, dy)
    y, dx, dw = passes_of(dense.double(), x.double(), dy.double())
    tolerance = 1e-5 if dtype == torch.float32 else 2 * torch.finfo(dtype).eps
    for each, expected in zip(found, (y, dx, dw * mask)):
        assert_close(each.double(), expected, atol=tolerance * float(expected.abs().max()), rtol=0)
    assert chosen() == {(work, 32): "dense" for work in ("forward", "gradA", "gradW")}
    assert any(event.name == "aten::mm" for event in profile.events())


def test_inf_and_nan_go_where_the_sparse_kernels_send_them(timings):
    layer = st.SparseLinear.from_dense(pruned_linear(90, 300, 0.1))
    x, dy = torch.randn(20, 90), torch.randn(20, 300)
    x[2, 3], x[5, 80], dy[7, 299], dy[2, 0] = torch.inf, torch.nan, -torch.inf, torch.nan
    expected = passes_of(layer, x, dy)
    assert set(chosen().values()) == {"sparse"} and all(each.isfinite().float().mean() > 0.9 for each in expected)
    timings.seconds = {"dense": 0.5}
    _routes._known.clear()
    assert_close(passes_of(layer, x, dy), expected, equal_nan=True)
    assert_close(st.freeze(layer)(x), expected[0], equal_nan=True)
    assert set(chosen().values()) == {"dense"}


def test_each_kind_of_layer_and_range_of_tokens_is_timed_once_and_reported(timings):
    model = nn.Sequential(nn.Linear(256, 256), nn.Linear(256, 256))
    report = st.sparsify(model, 0.7, force=True)
    st.freeze(model)
    state = torch.get_rng_state()
    # Within the noise, the model's choice stays.
    for seconds, tokens in (0.97, 17), (0.5, 32), (0.5, 33), (2, 3000), (0.5, 5000):
        timings.seconds = {"dense": seconds}
        model(torch.zeros(tokens, 256))
    assert torch.equal(torch.get_rng_state(), state)
    assert len(timings) == 3 * 2 * _routes._TURNS
    assert chosen() == {("forward", 32): "automatic", ("forward", 64): "dense", ("forward", 4096): "automatic"}
    lines = [" ".join(line.split()) for line in repr(report).splitlines()]
    assert "forward 256 x 256 70% cpu float32 by float32 33-64 dense automatic 1,000,000 us, dense 500,000 us" in lines
    assert "2049 or more" in lines[-1]


@pytest.mark.parametrize("fault", [lambda y: y.roll(1, 1), lambda y: y.index_fill(1, torch.tensor(3), torch.nan)])
def test_a_kernel_that_differs_is_dropped_with_a_warning(timings, monkeypatch, fault):
    run = _passes.Forward.run
    monkeypatch.setattr(
        _passes.Forward,
        "run",
        lambda self, route, x: run(self, route, x) if route == "dense" else fault(run(self, route, x)),
    )
    timings.seconds = {"dense": 9}
    dense, x = pruned_linear(40, 50, 0.3), torch.randn(4, 40)
    layer = st.SparseLinear.from_dense(dense)
    with pytest.warns(UserWarning, match="the sparse kernel for forward .* differs"):
        layer(torch.zeros_like(x))
    assert_close(layer(x), dense(x))
    assert "sparse is wrong" in repr(st.routes())
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    assert_close(layer(x), dense(x))


@pytest.mark.parametrize(("owner", "name"), [(torch, "are_deterministic_algorithms_enabled"), (_cuda, "is_capturing")])
def test_the_model_chooses_where_nothing_may_be_timed(timings, monkeypatch, owner, name):
    timings.seconds = {"dense": 0.5}
    layer, x = st.SparseLinear.from_dense(pruned_linear(40, 50, 0.3)), torch.randn(4, 40)
    layer(torch.zeros(0, 40))
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, lambda *_: True)
        patch.setattr(_cuda, "outside_graphs", lambda action: action())
        by_model = layer(x)
    assert not timings and "the cost model" in repr(st.routes()) and set(chosen().values()) == {"sparse"}
    assert_close(layer(x), layer.to_dense()(x))
    assert set(chosen().values()) == {"dense"}
    if owner is torch:
        monkeypatch.setattr(owner, name, lambda: True)
        assert torch.equal(layer(x), by_model)


def test_a_timing_that_runs_out_of_memory_leaves_the_models_choice(monkeypatch):
    def refuse(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(_bands, "forward", refuse)
    dense, x = pruned_linear(40, 50, 0.3), torch.randn(4, 40)
    assert_close(st.SparseLinear.from_dense(dense)(x), dense(x))
    assert [(route.chosen, route.is_final) for route in st.routes()] == [("sparse", True)]


def test_a_real_timing_picks_one_of_the_routes(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(_routes, "_TIMED_DEVICES", {"cpu"})
    monkeypatch.setattr(_routes, "_known", {})
    st.SparseLinear.from_dense(pruned_linear(40, 50, 0.3))(torch.randn(4, 40))
    [route] = st.routes()
    assert (
        route.chosen in route.seconds and set(route.seconds) == {"sparse", "dense"} and min(route.seconds.values()) > 0
    )
