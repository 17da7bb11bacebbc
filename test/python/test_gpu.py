"""The layer through PyTorch on a GPU. test_cuda.py has the same of the binding, and runs without one."""

import copy
import gc
import time

import pytest
import spillway.torch as st
import torch
from models import backward, batch_at, pruned_linear, sparse_mlp
from spillway.torch import _routes
from torch import nn
from torch.testing import assert_close

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch needs a real GPU")


@pytest.fixture(params=[False, True], ids=["training", "frozen"])
def make(request):
    def layers(inputs=512, outputs=384, dtype=torch.float32):
        dense = pruned_linear(inputs, outputs, 0.3).to("cuda", dtype)
        layer = st.SparseLinear.from_dense(dense)
        return st.freeze(layer) if request.param else layer, dense

    return layers


@pytest.fixture(params=["timed", "sparse", "dense"])
def route(request, monkeypatch):
    def timed(work, tokens, operands):
        chosen = _routes.DENSE if request.param == "dense" else work.routes(operands[0])[0]
        return _routes.Route(work.kind, operands[0].dtype, tokens, chosen, is_final=True)

    monkeypatch.setattr(_routes, "_known", {})
    if request.param != "timed":
        monkeypatch.setattr(_routes, "_timed", timed)


def close(found, expected):
    tolerance = 1e-4 if found.dtype == torch.float32 else 0.03
    assert_close(found, expected, atol=tolerance * float(expected.detach().abs().max()), rtol=0)


def test_a_model_trains_and_serves_on_the_current_stream():
    on_cpu = sparse_mlp()
    x, target = batch_at(0)
    backward(on_cpu, x, target)
    with torch.cuda.stream(torch.cuda.Stream()):
        model = copy.deepcopy(on_cpu).cuda()
        model.zero_grad()
        backward(model, x.cuda(), target.cuda())
        assert_close([each.grad.cpu() for each in model.parameters()], [each.grad for each in on_cpu.parameters()])
        with torch.autocast("cuda"):
            assert_close(model(x.cuda()).cpu().float(), on_cpu(x), atol=0.01, rtol=0)
        assert_close(st.freeze(model)(x.cuda()).cpu(), on_cpu(x))
        assert_close(model.cpu()(x), on_cpu(x))


@pytest.mark.filterwarnings("error:.*differs from the dense product")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_each_route_gives_the_dense_layers_results(make, route, dtype):
    layer, dense = make(2056, 333, dtype)
    for tokens in 1, 3, 8, 17, 64, 1000:
        x = torch.randn(tokens, 2056, device="cuda", dtype=dtype, requires_grad=True)
        results = [each(x) for each in (layer, dense)]
        close(*results)
        assert torch.equal(layer(x), results[0])
        for each in layer, dense:
            each.zero_grad()
        dy = torch.randn_like(results[0])
        close(*(torch.autograd.grad(y, x, dy, retain_graph=True)[0] for y in results))
        if hasattr(layer, "values"):
            torch.autograd.backward(results, [dy, dy])
            close(layer.weight.grad, dense.weight.grad * (dense.weight != 0))
    assert "forward" in repr(st.routes())


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_captured_step_replays_with_new_values(make, route, is_warm):
    (layer, dense), stream, graph = make(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    x = torch.randn(16, 512, device="cuda", requires_grad=True)

    def step(module):
        y = module(x)
        return y, torch.autograd.grad(y.square().sum(), x)[0]

    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(dense)
        step(layer if is_warm else dense)
    with torch.cuda.graph(graph, stream=stream):
        results = step(layer)
    for _ in range(3):
        x.detach().normal_()
        if hasattr(layer, "values"):
            layer.values.detach().mul_(2), dense.weight.detach().mul_(2)
        graph.replay()
        for found, expected in zip(results, step(dense)):
            close(found.detach(), expected.detach())


@pytest.mark.filterwarnings("ignore:.*slower kernels")
def test_a_captured_pass_follows_a_loaded_pattern(route):
    dense, graph = pruned_linear(512, 384, 0.3).cuda(), torch.cuda.CUDAGraph()
    layer, x = st.SparseLinear.from_dense(dense), torch.randn(16, 512, device="cuda")
    with torch.no_grad():
        layer(x)
        with torch.cuda.graph(graph):
            y = layer(x)
        for shift in 0, 1:
            dense.weight.copy_(2 * dense.weight.roll(shift, 0))
            layer.load_state_dict(dense.state_dict())
            graph.replay()
            close(y, dense(x))


def test_reduce_overhead_keeps_a_graph_and_follows_a_new_w(make, route):
    layer, dense = make()
    compiled = torch.compile(nn.Sequential(layer, nn.ReLU()), mode="reduce-overhead", fullgraph=True)
    torch._dynamo.utils.counters.clear()
    for _ in range(3):
        for _ in range(4):
            torch.compiler.cudagraph_mark_step_begin()
            x = torch.randn(8, 512, device="cuda", requires_grad=True)
            found, expected = compiled(x), dense(x).relu()
            close(found.detach(), expected.detach())
            close(*(torch.autograd.grad(y.square().sum(), x)[0] for y in (found, expected)))
        dense.weight.data = dense.weight.detach().roll(1, 1)
        if not hasattr(layer, "values"):
            with pytest.raises(RuntimeError, match="in a CUDA graph"):
                layer.load_state_dict(dense.state_dict())
            del found, expected
            torch.compiler.reset()
        layer.load_state_dict(dense.state_dict())
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == 0


def test_a_warm_step_does_not_wait(make, route):
    layer, _ = make()
    x = torch.randn(16, 512, device="cuda", requires_grad=True)
    for _ in range(2):
        layer(x).sum().backward()
    # Had the step waited for the stream, this would have ended first.
    torch.cuda._sleep(2**32)
    layer(x).sum().backward()
    assert not torch.cuda.current_stream().query()


def test_indices_that_change_in_place_are_never_stale(route):
    dense = pruned_linear(512, 384, 0.3).cuda()
    layer, x = st.SparseLinear.from_dense(dense), torch.randn(16, 512, device="cuda")
    layer(x)
    dense.weight.data = dense.weight.detach().flip(0, 1)
    other = st.SparseLinear.from_dense(dense)
    for name in "crow_indices", "col_indices":
        getattr(layer, name).data.copy_(getattr(other, name))
    # A copy that came straight from another pattern's `values` would be refused.
    layer.values.data.copy_(torch.tensor(other.values.tolist()))
    for _ in range(3):
        close(layer(x).detach(), dense(x).detach())


def test_eight_streams_share_a_layer(make, route):
    layer, dense = make()
    inputs = [torch.randn(2**power, 512, device="cuda") for power in range(8)]
    torch.cuda.synchronize()
    results = []
    with torch.no_grad():
        for x, stream in zip(inputs * 4, [torch.cuda.Stream() for _ in range(8)] * 4):
            with torch.cuda.stream(stream):
                results.append(layer(x))
        torch.cuda.synchronize()
        for x, y in zip(inputs * 4, results):
            close(y, dense(x))


def test_its_memory_is_pytorchs_and_returns_with_it(make, route):
    def allocated():
        gc.collect()
        torch._C._cuda_clearCublasWorkspaces()
        return torch.cuda.memory_allocated()

    # The driver tells of the end of earlier tests' graphs on a thread of its own.
    allocated(), time.sleep(0.1), make()
    before = allocated()
    layer = make(4096, 4096, torch.bfloat16)[0]
    with torch.no_grad():
        for tokens in 1, 16, 512:
            layer(torch.randn(tokens, 4096, device="cuda", dtype=torch.bfloat16))
    share = (allocated() - before) / (4096 * 4096 * 2)
    assert share > 0.45 and (hasattr(layer, "values") or share < 0.49)
    layer.cpu()
    assert allocated() == before


def test_running_out_of_memory_is_pytorchs_error():
    layer = st.freeze(st.SparseLinear.from_dense(pruned_linear(4096, 4096, 0.3).cuda()))
    x = torch.randn(4096, 2**14, device="cuda").T
    y = x.new_empty(2**14, 4096)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(torch.cuda.memory_reserved() / torch.cuda.mem_get_info()[1])
    try:
        # Only the library's own scratch is wanted here: its copy of an input whose features are not adjacent.
        with pytest.raises(torch.OutOfMemoryError):
            layer._packed.multiply(x, None, y)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_operands_may_be_larger_than_2_gib(make, route):
    head, dense = make(64, 2**17, torch.bfloat16)
    hidden = torch.randn(3, 2**23 + 1, 64, device="cuda", dtype=torch.bfloat16)
    with torch.no_grad():
        close(head(hidden[:, -1]), dense(hidden[:, -1]))
        close(head(hidden[0, :9000])[::100], dense(hidden[0, :9000:100]))
