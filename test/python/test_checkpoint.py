import io
from pathlib import Path

import pytest
import safetensors.torch
import spillway
import spillway.torch as st
import torch
from models import assert_same_state, backward, batch_at, mlp, patterns_of, snapshot, sparse_layers, sparse_mlp
from torch import nn
from torch.testing import assert_close


def test_a_checkpoint_of_format_1_opens_and_is_the_compact_form():
    state = safetensors.torch.load_file(Path(__file__).with_name("format_1.safetensors"))
    model = nn.Sequential(nn.Linear(3, 2), nn.Linear(2, 1, bias=False))
    st.load_state_dict(model, state)
    assert model[0].weight.tolist() == [[0, 0, 0.5], [-1, 2, 0]] and model[1].block == (1, 2)
    assert model(torch.tensor([1.0, 2, 4])).tolist() == [3 * 12 + 4 * 23]
    assert_same_state(st.state_dict(model), state | {"0.weight": torch.empty(0), "1.weight": torch.empty(0)})


def test_a_pickled_model_of_format_1_opens():
    model, frozen, x, y = torch.load(Path(__file__).with_name("format_1.pt"), weights_only=False)
    for each in model, frozen:
        assert_close(each(x), y)
        assert each[1].weight.shape == (3, 4) and not isinstance(each[1], nn.Linear)
        assert_close(st.densify(each)(x), y)


@pytest.mark.parametrize("save", [nn.Module.state_dict, st.state_dict])
@pytest.mark.parametrize("make", [mlp, lambda: sparse_mlp(0.7, seed=2), lambda: sparse_mlp(0.2, seed=2)])
def test_it_loads_into_a_dense_model_or_another_pattern(make, save):
    source, model = sparse_mlp(seed=1, block=(2, 2)), make()
    loss = backward(model, *batch_at(0))  # its graph knows the old sizes
    st.load_state_dict(model, safetensors.torch.load(safetensors.torch.save(save(source))))
    assert_same_state(model.state_dict(), source.state_dict())
    assert patterns_of(model) == patterns_of(source)
    model.zero_grad()
    assert backward(model, *batch_at(0)) == backward(source, *batch_at(0)) != loss
    assert_close(model[0].values.grad, source[0].values.grad)


@pytest.mark.parametrize("finish", [lambda model: model, st.freeze])
@pytest.mark.parametrize("assign", [False, True])
def test_pytorchs_own_load_takes_any_pattern(assign, finish):
    model = finish(sparse_mlp())
    for source in sparse_mlp(seed=1), sparse_mlp(0.5):
        model.load_state_dict(source.state_dict(), assign=assign)
        assert_same_state(st.state_dict(model), st.state_dict(source))


def with_zero_entries(sparsity, share):
    model = sparse_mlp(sparsity, seed=1, block=(2, 2))
    for layer in sparse_layers(model):
        layer.values.data[: round(share * layer.entries)] = 0
    return model


def through_safetensors(state):
    return safetensors.torch.load(safetensors.torch.save(state))


def through_torch(state):
    torch.save(state, saved := io.BytesIO())
    return torch.load(io.BytesIO(saved.getvalue()))


@pytest.mark.parametrize(
    ("through", "make", "sparsity", "share"),
    [
        (through_torch, mlp, 0.3, 0.9),
        (through_torch, sparse_mlp, 0.3, 1),
        (through_torch, mlp, 0, 0),
        (through_safetensors, mlp, 0.8, 0.3),
        (through_safetensors, lambda: sparse_mlp(0.3, block=(2, 2)), 0.3, 0.9),
    ],
)
def test_entries_that_are_zero_and_the_block_survive(through, make, sparsity, share):
    source, model = with_zero_entries(sparsity, share), make()
    st.load_state_dict(model, through(source.state_dict()))
    assert_same_state(st.state_dict(model), st.state_dict(source))


@pytest.mark.parametrize("through", [through_safetensors, through_torch])
def test_the_negative_zeros_of_a_mask_are_no_entries(through):
    masked, model = mlp(), sparse_mlp(0.5)
    for layer in masked[::2]:
        layer.weight.data *= torch.rand_like(layer.weight) < 0.2
    model.load_state_dict(through(masked.state_dict()))
    assert [layer.entries for layer in model[::2]] == [layer.weight.count_nonzero() for layer in masked[::2]]


@pytest.mark.parametrize("through", [through_safetensors, through_torch])
def test_dense_layers_stay_dense(through):
    model = mlp(seed=1)
    st.load_state_dict(model, through(sparse_mlp(exclude="2").state_dict()))
    assert sparse_layers(model) == [model[0], model[4]]


@pytest.mark.parametrize("save", [nn.Module.state_dict, st.state_dict])
@pytest.mark.parametrize("make", [mlp, lambda: sparse_mlp(0.5), lambda: st.freeze(sparse_mlp(0.5))])
def test_a_model_on_the_meta_device_gets_its_memory(make, save):
    source, model, x = sparse_mlp(seed=1, exclude="2"), make().to("meta"), torch.randn(3, 12)
    assert model(x.to("meta")).shape == (3, 6) and model.state_dict()["0.weight"].is_meta
    st.load_state_dict(model, save(source))
    assert_close(model(x), source(x))


def test_a_layer_too_large_to_be_dense_stays_compact_and_fails_a_dense_load():
    def diagonal(size=200_000):
        return st.SparseLinear(torch.arange(size + 1), torch.arange(size), torch.rand(size), size)

    source, layer = diagonal(), diagonal()
    state = through_safetensors(source.state_dict())
    layer.load_state_dict(state)
    assert torch.equal(layer.values, source.values)
    with pytest.raises(RuntimeError, match="size mismatch for weight"):
        nn.Linear(200_000, 200_000, False, device="meta").load_state_dict(state, strict=False)


@pytest.mark.parametrize("make", [mlp, sparse_mlp])
@pytest.mark.parametrize("key", ["4.weight", "4.bias"])
@pytest.mark.parametrize(
    "spoil", [torch.Tensor.numpy, torch.Tensor.to_sparse, lambda each: each[1:], lambda each: each.to("meta")]
)
def test_a_bad_tensor_changes_nothing(spoil, key, make):
    state, model = snapshot(sparse_mlp(seed=1)), make()
    before, layers = snapshot(model), list(model)
    with pytest.raises(spillway.Error, match=key):
        st.load_state_dict(model, state | {key: spoil(state[key])})
    assert_same_state(model.state_dict(), before)
    assert list(model) == layers


def test_wrappers_names_and_int64_indices():
    source, model = sparse_mlp(seed=1), mlp()
    state = {key: each.long() if "indices" in key else each for key, each in st.state_dict(source).items()}
    st.load_state_dict(model, {"_orig_mod.module." + key: each for key, each in state.items()})
    assert_same_state(model.state_dict(), source.state_dict())


def test_tied_layers_through_safetensors(tmp_path):
    def tied():
        model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
        model[1].weight = model[0].weight
        return model

    source, model = tied(), tied()
    st.sparsify(source, 0.5, force=True)
    safetensors.torch.save_model(source, tmp_path / "tied.safetensors")
    st.load_state_dict(model, safetensors.torch.load_file(tmp_path / "tied.safetensors"))
    assert model[0].values is model[1].values
    assert_same_state(model.state_dict(), source.state_dict())


SPOILED = {
    "past the last column": ("4.col_indices", lambda indices: indices + 20),
    "negative": ("4.col_indices", lambda indices: indices - 20),
    "wraps into range": ("4.col_indices", lambda indices: indices.long() + 2**32),
    "out of order": ("4.col_indices", lambda indices: indices.flip(0)),
    "floats": ("4.col_indices", lambda indices: indices.float()),
    "past the last entry": ("4.crow_indices", lambda offsets: offsets * 2),
    "a row short": ("4.crow_indices", lambda offsets: offsets[:-1]),
    "a value short": ("4.values", lambda values: values[1:]),
    "another width": ("4.dimensions", lambda sizes: sizes + torch.tensor([0, 1, 0, 0])),
    "no block": ("4.dimensions", lambda sizes: sizes * torch.tensor([1, 1, 0, 1])),
    "a bias short": ("4.bias", lambda bias: bias[1:]),
    "no values": ("4.values", None),
    "no bias": ("4.bias", None),
}


@pytest.mark.parametrize("make", [mlp, sparse_mlp])
@pytest.mark.parametrize("name", SPOILED)
def test_a_bad_checkpoint_changes_nothing(name, make):
    key, spoil = SPOILED[name]
    state = st.state_dict(sparse_mlp(seed=1))
    whole = state.pop(key)
    state |= {key: spoil(whole)} if spoil else {}
    model = make()
    before = snapshot(model)
    with pytest.raises(spillway.Error, match=r"4[:.]"):
        st.load_state_dict(model, state)
    assert_same_state(model.state_dict(), before)
    with pytest.raises(RuntimeError, match=r"4[:.]"):
        model.load_state_dict(state)
    model(torch.ones(12))


def test_a_model_that_was_loaded_in_inference_mode_still_trains():
    model, source = sparse_mlp(), sparse_mlp(0.5)
    with torch.inference_mode():
        st.load_state_dict(model, source.state_dict())
    assert backward(model, *batch_at(0)) == backward(source, *batch_at(0))
