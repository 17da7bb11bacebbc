"""SparseLinear, as PyTorch's own machinery meets it."""

import copy
import gc
import io
import os
import pickle
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import spillway
import torch
from models import mask_of, pruned_linear, sparse_mlp
from spillway.torch import SparseLinear, _ops, _passes, freeze, state_dict
from torch import nn
from torch.testing import assert_close

INPUTS = {
    "vector": lambda: torch.randn(24),
    "none": lambda: torch.randn(3, 0, 24),
    "tokens": lambda: torch.randn(2, 35, 24),
    "transposed": lambda: torch.randn(24, 9).T,
    "permuted": lambda: torch.randn(3, 24, 5).permute(2, 0, 1),
    "sliced": lambda: torch.randn(8, 50)[::2, 1:49:2],
    "expanded": lambda: torch.randn(1, 1).expand(4, 24),
}


@pytest.mark.parametrize("block", [(1, 1), (4, 4)])
@pytest.mark.parametrize("name", INPUTS)
def test_values_and_gradients_are_the_dense_ones(name, block):
    dense = pruned_linear(bias=name != "sliced")
    layer = SparseLinear.from_dense(dense, block)
    x = INPUTS[name]().requires_grad_()
    found = []
    for module in layer, dense:
        y = module(x)
        found.append([y, *torch.autograd.grad(y.relu_().sum(), [x, *module.parameters()])])
    found[1][2] = found[1][2][dense.weight != 0]
    assert_close(*found)


@pytest.mark.parametrize(("inputs", "outputs", "density"), [(5, 4, 0), (0, 4, 1), (5, 0, 1), (1, 1, 1)])
@pytest.mark.filterwarnings("ignore:Initializing zero-element")
def test_empty_layers(inputs, outputs, density):
    dense = pruned_linear(inputs, outputs, density)
    layer = SparseLinear.from_dense(dense)
    x = torch.randn(3, inputs, requires_grad=True)
    assert_close(layer(x), dense(x))
    layer(x).sum().backward()
    assert_close(x.grad, dense.weight.sum(0).expand_as(x))


def test_to_dense_gives_a_copy_back():
    dense = pruned_linear().requires_grad_(False)
    layer = SparseLinear.from_dense(dense)
    again = layer.to_dense()
    assert type(again) is nn.Linear and not any(parameter.requires_grad for parameter in again.parameters())
    assert layer.entries == dense.weight.count_nonzero()
    layer.bias.zero_()
    assert_close(again.state_dict(), dense.state_dict(), atol=0, rtol=0)


def test_second_derivatives():
    dense = pruned_linear()
    x = torch.randn(5, 24, requires_grad=True)
    found = []
    for module in SparseLinear.from_dense(dense), dense:
        w = next(module.parameters())
        dx, dw = torch.autograd.grad(module(x).tanh().sum(), [x, w], create_graph=True)
        found.append(list(torch.autograd.grad(dx.square().sum() + (dw * w).square().sum(), [x, w])))
    found[1][1] = found[1][1][dense.weight != 0]
    assert_close(*found, atol=1e-4, rtol=1e-4)


def test_opcheck():
    layer = SparseLinear.from_dense(pruned_linear())
    x, dy = torch.randn(2, 3, 24, requires_grad=True), torch.randn(2, 3, 16, requires_grad=True)
    rest = layer.crow_indices, layer.col_indices, 24, [1, 1]
    for op, operands in (
        (_ops.product, (x, layer.values, layer.bias)),
        (_ops.grad_input, (dy, layer.values)),
        (_ops.grad_values, (x, dy)),
        (_ops.gradients, (x, dy, layer.values)),
    ):
        assert set(torch.library.opcheck(op, (*operands, *rest)).values()) == {"SUCCESS"}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_one_layer_runs_under_autocast_and_outside_it(dtype):
    dense = pruned_linear()
    layer, x = SparseLinear.from_dense(dense), torch.randn(7, 24)
    with torch.autocast("cpu", dtype):
        y, expected = layer(x), dense(x)
    assert_close(y, expected, atol=0.03, rtol=0)
    (y.sum() + expected.sum()).backward()
    assert_close(layer.values.grad, dense.weight.grad[dense.weight != 0], atol=0.05, rtol=0)
    assert_close(layer(x), dense(x))
    assert_close(layer.to(dtype)(x.to(dtype)), expected, atol=0.03, rtol=0)


def test_compile_in_one_graph():
    model, x = sparse_mlp(), torch.randn(5, 12)
    compiled = torch.compile(model, fullgraph=True)
    for _ in range(2):
        found = [torch.autograd.grad(each(x).square().sum(), list(model.parameters())) for each in (compiled, model)]
        assert_close(*found)
        model[0].values.data.mul_(2)


def test_export_with_any_batch():
    model = sparse_mlp()
    saved = io.BytesIO()
    shapes = ({0: torch.export.Dim("batch")},)
    torch.export.save(torch.export.export(model, (torch.randn(5, 12),), dynamic_shapes=shapes), saved)
    x = torch.randn(9, 12)
    assert_close(torch.export.load(saved).module()(x), model(x))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_are_independent(duplicate):
    model, x = sparse_mlp(), torch.randn(5, 12)
    expected = model(x)
    other = duplicate(model)
    model[0].values.data.zero_()
    assert torch.equal(other(x), expected) and not torch.equal(model(x), expected)


def step_of_fused_adamw(layer):
    layer.values.grad = torch.ones_like(layer.values)
    torch.optim.AdamW([layer.values], lr=0.5, fused=True).step()


def mirror_the_pattern(layer):
    other = SparseLinear.from_dense(
        layer.to_dense().requires_grad_(False).apply(lambda m: m.weight.copy_(m.weight.flip(0, 1)))
    )
    layer.crow_indices.numpy()[:], layer.col_indices.numpy()[:] = other.crow_indices, other.col_indices


@pytest.mark.parametrize(
    "change",
    [
        step_of_fused_adamw,
        mirror_the_pattern,
        lambda layer: layer.values.data.mul_(3),
        lambda layer: setattr(layer.values, "data", torch.randn(layer.entries)),
        lambda layer: layer.load_state_dict({**state_dict(layer), "values": torch.randn(layer.entries)}),
    ],
)
def test_it_never_uses_stale_weights(change):
    layer = SparseLinear.from_dense(pruned_linear())
    x = torch.randn(40, 24, requires_grad=True)

    def results(module):
        return module(x), module(x[0]), torch.autograd.grad(module(x).sum(), x)[0]

    before = results(layer)
    change(layer)
    assert not torch.allclose(results(layer)[0], before[0])
    assert_close(results(layer), results(layer.to_dense()))


def test_indices_that_were_spoiled_never_reach_a_kernel():
    layer = SparseLinear.from_dense(pruned_linear())
    layer(torch.ones(24))
    layer.col_indices.numpy()[-1] = 24
    with pytest.raises(spillway.Error, match="24"):
        layer(torch.ones(24))


def test_the_packed_copies_go_with_the_layer():
    gc.collect()
    before = len(_passes._planned)
    layer = SparseLinear.from_dense(pruned_linear())
    layer(torch.ones(24))
    assert len(_passes._planned) == before + 1
    del layer
    assert len(_passes._planned) == before


def test_a_layer_goes_though_its_weight_was_used_and_hooked():
    layer = SparseLinear.from_dense(pruned_linear())
    layer.weight.register_hook(print)
    layer.weight.register_post_accumulate_grad_hook(print)
    layer.weight.detach().mul_(2)
    copy.deepcopy(layer).load_state_dict(layer.state_dict())
    reference = weakref.ref(layer)
    del layer
    assert reference() is None


def test_threads_share_a_layer_in_mixed_types():
    dense = pruned_linear()
    layer = SparseLinear.from_dense(dense)
    inputs = [torch.randn(batch, 24).to([torch.float32, torch.bfloat16][batch % 2]) for batch in range(1, 100)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(layer, inputs)):
            assert_close(y.float(), dense(x.float()), atol=0.03, rtol=0)


def test_it_runs_on_pytorchs_threads():
    layer, x = SparseLinear.from_dense(pruned_linear(512, 512)), torch.randn(512, 512)
    usual = torch.get_num_threads()

    def threads_after(count, work):
        torch.set_num_threads(count)
        work()
        return set(os.listdir("/proc/self/task"))

    try:
        ours = threads_after(usual + 5, lambda: layer(x))
        assert threads_after(usual + 5, lambda: torch.ones(1 << 20).sin_()) <= ours, "the layer used too few"
        theirs = threads_after(usual + 9, lambda: torch.ones(1 << 20).sin_())
        assert threads_after(usual + 9, lambda: layer(x).sum().backward()) <= theirs, "the layer started its own"
    finally:
        torch.set_num_threads(usual)


def test_weight_passes_gradients_to_the_values():
    dense = pruned_linear()
    layer = SparseLinear.from_dense(dense)
    assert (layer.weight.shape, layer.weight.dtype) == ((16, 24), torch.float32)
    assert torch.equal(layer.weight, dense.weight) and torch.equal(mask_of(layer), dense.weight != 0)
    nn.functional.linear(torch.ones(24), layer.weight).sum().backward()
    assert torch.equal(layer.values.grad, torch.ones(layer.entries))


def test_a_write_keeps_the_pattern_or_says_that_it_grew():
    layer = SparseLinear.from_dense(pruned_linear())
    mask = mask_of(layer)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        layer.weight.data[:8].zero_()
    assert torch.equal(mask_of(layer), mask)
    with pytest.warns(UserWarning, match="sparse, to hold what was written"):
        layer.weight.data[0] = 1
    assert torch.equal(mask_of(layer), mask.index_fill(0, torch.tensor(0), True))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda layer: layer(torch.ones(3, 16)), spillway.Error, "last dimension must be 24"),
        (lambda layer: layer(torch.ones(24, dtype=torch.int32)), TypeError, "not torch.int32"),
        (lambda layer: SparseLinear.from_dense(nn.ReLU()), TypeError, "not a ReLU"),
        (
            lambda layer: SparseLinear(layer.crow_indices, layer.col_indices, layer.values[1:], 24),
            spillway.Error,
            "each",
        ),
        (lambda layer: SparseLinear(layer.crow_indices, layer.col_indices, layer.values, 20), spillway.Error, "column"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call(SparseLinear.from_dense(pruned_linear()))


@pytest.mark.parametrize("finish", [lambda model: model, freeze])
def test_torch_func(finish):
    dense, x = pruned_linear(), torch.randn(24)
    layer = finish(SparseLinear.from_dense(dense))
    for transform in torch.func.jacfwd, torch.func.jacrev:
        assert_close(transform(layer)(x), dense.weight)
