import copy
import ctypes
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import spillway
import spillway.torch as st
import torch
from models import assert_same_state, mlp, pruned_linear, snapshot, sparse_mlp
from torch import nn
from torch.testing import assert_close

VARIED = [1, 4, 20, 50, 256]


def heap_bytes():
    class Heap(ctypes.Structure):
        _fields_ = [("fields", ctypes.c_size_t * 10)]

    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Heap
    gc.collect()
    fields = mallinfo2().fields
    return fields[4] + fields[7]


def test_it_keeps_the_values_and_the_state():
    model, x = sparse_mlp(), torch.randn(3, 5, 12)
    expected, state = model(x), snapshot(model)
    assert st.freeze(model) is model and not model.training
    assert_close(model(x), expected)
    assert_same_state(model.state_dict(), state)
    for other in copy.deepcopy(model), pickle.loads(pickle.dumps(model)), st.densify(copy.deepcopy(model)):
        assert_close(other(x), expected)
    assert all(parameter.requires_grad for parameter in st.densify(model).parameters())


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: torch.compile(model, backend="aot_eager")])
def test_it_gives_its_inputs_gradient_but_can_not_be_trained(wrap):
    source, x = sparse_mlp(block=(2, 4)), torch.randn(5, 12, requires_grad=True)
    model = st.freeze(copy.deepcopy(source)).train()
    assert not any(parameter.requires_grad for parameter in model.parameters())
    assert_close(*(torch.autograd.grad(each(x).square().sum(), x) for each in (wrap(model), source)))
    with pytest.raises(spillway.Error, match="layer 0 is frozen"):
        model[0].weight.requires_grad_()


def test_it_follows_a_load_and_a_change_of_type():
    model, other, x = st.freeze(sparse_mlp()), sparse_mlp(0.5, seed=1), torch.randn(5, 12)
    st.load_state_dict(model, other.state_dict())
    assert_close(model(x), other(x))
    assert_same_state(model.bfloat16().state_dict(), other.bfloat16().state_dict())
    with torch.autocast("cpu"):
        assert_close(model(x), other(x), atol=0.02, rtol=0)


def test_it_compiles_and_exports():
    model, x = st.freeze(sparse_mlp()), torch.randn(5, 12, requires_grad=True)
    expected = model(x)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_close(compiled(x), expected)
    assert_close(torch.export.export(model, (x,)).module()(x), expected)
    st.load_state_dict(model, sparse_mlp(seed=1).state_dict())
    assert_close(compiled(x), model(x))


def test_one_compiled_graph_serves_every_layer_of_a_shape():
    layers, x, graphs = [st.freeze(sparse_mlp(seed=seed)) for seed in range(3)], torch.randn(5, 12), []

    def keep(graph, inputs):
        graphs.append(inputs)
        return graph

    compiled = torch.compile(lambda layer: layer(x), backend=keep, fullgraph=True)
    with torch.no_grad():
        for layer in layers:
            assert_close(compiled(layer), layer(x))
    # `reduce-overhead` keeps a CUDA graph for each value of a graph's integers, so those have to name the layers.
    [inputs] = graphs
    assert sum(isinstance(each, torch.SymInt) for each in inputs) == sum(hasattr(each, "_packed") for each in layers[0])


def test_it_serves_many_threads_and_repacks_nothing_for_mixed_batches():
    dense = pruned_linear(300, 200, 0.1)
    layer = st.freeze(st.SparseLinear.from_dense(dense))
    inputs = [torch.randn(batch, 300) for batch in (1, 20, 50)]
    for x in inputs:
        layer(x)
    packed = layer._packed.layer.packed_bytes()
    with ThreadPoolExecutor(8) as pool:
        for x, y in zip(inputs * 30, pool.map(layer, inputs * 30)):
            assert_close(y, dense(x))
            assert layer._packed.layer.packed_bytes() == packed


@pytest.mark.parametrize(
    ("is_frozen", "batches", "most"), [(True, VARIED, 0.2), (False, [256], 1.2), (False, VARIED, 1.4)]
)
def test_its_memory_at_90_percent_beside_dense(is_frozen, batches, most):
    """A dense layer in training has W and its gradient, which is 2 here."""

    def used_model():
        model = nn.Sequential(nn.Linear(768, 3072))
        st.sparsify(model, 0.9)
        if is_frozen:
            st.freeze(model)
        for batch in batches:
            y = model(torch.randn(batch, 768, requires_grad=not is_frozen))
            if not is_frozen:
                y.sum().backward()
        return model

    models = [used_model()]
    before = heap_bytes()
    models.append(used_model())
    assert 0.1 < (heap_bytes() - before) / (768 * 3072 * 4) < most


def test_a_dense_model_is_left_alone():
    model = mlp()
    state = snapshot(model)
    assert_same_state(st.freeze(model).state_dict(), state)


def test_copies_are_not_taken_for_tied_layers():
    layer = st.freeze(st.SparseLinear.from_dense(pruned_linear()))
    model = st.densify(nn.ModuleList([layer, copy.deepcopy(layer)]))
    assert model[0].weight is not model[1].weight


def test_code_that_reads_its_weight_compiles():
    dense = pruned_linear()
    layer = st.freeze(st.SparseLinear.from_dense(dense))
    read = torch.compile(lambda: layer.weight * 2, fullgraph=True, backend="aot_eager")
    assert_close(read(), dense.weight * 2)


def test_a_compiled_function_can_cast_a_frozen_model():
    dense = pruned_linear(32, 32, 0.3)
    model, x = st.freeze(nn.Sequential(st.SparseLinear.from_dense(dense))), torch.randn(4, 32).bfloat16()
    found = torch.compile(lambda x: model.to(x.dtype)(x), backend="aot_eager")(x)
    assert_close(found, dense.bfloat16()(x), atol=0.02, rtol=0.02)


def test_compiled_autograd_gives_the_inputs_gradient():
    dense = pruned_linear(32, 32, 0.3)
    model, x = st.freeze(nn.Sequential(st.SparseLinear.from_dense(dense))), torch.randn(4, 32, requires_grad=True)
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda x: model(x).sum().backward(), backend="aot_eager")(x)
    assert_close(x.grad, dense.weight.detach().sum(0).expand(4, 32))
