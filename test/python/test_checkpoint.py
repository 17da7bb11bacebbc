from pathlib import Path

import pytest
import safetensors.torch
import spillway
import spillway.torch as st
import torch
from models import assert_same_state, backward, batch_at, mlp, snapshot, sparse_mlp
from torch import nn
from torch.testing import assert_close


def test_a_checkpoint_of_format_1_opens_and_is_what_we_write():
    state = safetensors.torch.load_file(Path(__file__).with_name("format_1.safetensors"))
    model = nn.Sequential(nn.Linear(3, 2), nn.Linear(2, 1, bias=False))
    st.load_state_dict(model, state)
    assert model[0].weight.tolist() == [[0, 0, 0.5], [-1, 2, 0]] and model[1].block == (1, 2)
    assert model(torch.tensor([1.0, 2, 4])).tolist() == [3 * 12 + 4 * 23]
    assert_same_state(model.state_dict(), state)


@pytest.mark.parametrize("make", [mlp, lambda: sparse_mlp(0.7, seed=2), lambda: sparse_mlp(0.2, seed=2)])
def test_it_loads_into_a_dense_model_or_another_pattern(make):
    source, model = sparse_mlp(seed=1, block=(2, 2)), make()
    loss = backward(model, *batch_at(0))  # its graph knows the old sizes
    st.load_state_dict(model, safetensors.torch.load(safetensors.torch.save(source.state_dict())))
    assert_same_state(model.state_dict(), source.state_dict())
    model.zero_grad()
    assert backward(model, *batch_at(0)) == backward(source, *batch_at(0)) != loss
    assert_close(model[0].values.grad, source[0].values.grad)


def test_pytorchs_own_load_takes_the_same_count_and_names_the_remedy_for_another():
    model, source = sparse_mlp(), sparse_mlp(seed=1)
    model.load_state_dict(source.state_dict())
    with pytest.raises(RuntimeError, match="spillway.torch.load_state_dict"):
        model.load_state_dict(sparse_mlp(0.5).state_dict())
    assert_same_state(model.state_dict(), source.state_dict())


def test_wrappers_names_and_int64_indices():
    source, model = sparse_mlp(seed=1), mlp()
    state = {key: each.long() if "indices" in key else each for key, each in source.state_dict().items()}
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
    state = snapshot(sparse_mlp(seed=1))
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
