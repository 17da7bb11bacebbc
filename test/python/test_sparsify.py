import copy

import pytest
import spillway.torch as st
import torch
import transformers
from models import assert_same_state, mask_of, mlp, pruned_linear, snapshot, sparse_layers, sparse_mlp
from torch import nn
from torch.nn.utils import prune
from torch.testing import assert_close


def test_it_keeps_the_largest_and_densify_undoes_it():
    model, masked = sparse_mlp(0.75), mlp()
    for layer in masked[::2]:
        prune.remove(prune.l1_unstructured(layer, "weight", 0.75), "weight")
    x = torch.randn(5, 12)
    assert_close(model(x), masked(x))
    assert_close(st.densify(model).state_dict(), masked.state_dict(), atol=0, rtol=0)
    assert not sparse_layers(model)


def test_it_takes_zeros_and_masks_and_says_what_it_left():
    class Scaled(nn.Linear):
        pass

    layers = {name: pruned_linear(256, 256, 0.1) for name in ("zeros", "hooked", "skipped")}
    layers |= {"masked": nn.Linear(256, 256), "dense": nn.Linear(256, 256), "tiny": pruned_linear(density=0.1)}
    model = nn.ModuleDict(layers | {"other": Scaled(256, 256), "wide": pruned_linear(256, 256, 0.1).double()})
    model.hooked.register_forward_hook(lambda *_: None)
    prune.random_unstructured(model.masked, "weight", 0.8)
    prune.random_unstructured(model.masked, "bias", 0.5)
    model.masked.weight_orig.data[0] = 0
    x = torch.randn(256)
    expected = model.masked(x)

    report = st.sparsify(model, exclude="skip*")
    assert [layer.name for layer in report if layer.is_sparse] == ["zeros", "masked"]
    assert model.masked.entries == round(0.2 * 65536)
    assert_close(model.masked(x), expected)
    lines = {line.split()[0]: line for line in str(report).splitlines()}
    for name, said in {
        "masked": "80.0%      262,144    105,884  sparse",
        "hooked": "it has hooks",
        "skipped": "it is excluded",
        "dense": "no faster",
        "tiny": "too small",
        "other": "it is a Scaled",
        "wide": "not plain float32",
        "total": "2 of 8",
    }.items():
        assert said in lines[name]


def test_what_is_left_dense_is_not_pruned():
    model = mlp()
    state = snapshot(model)
    assert not any(layer.is_sparse for layer in st.sparsify(model, 0.9))
    assert_same_state(model.state_dict(), state)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sparsity": 90}, "from 0 to 1"),
        ({"include": "fc*"}, "matches no linear layer"),
        ({"block": (0, 4)}, "a block must be"),
        ({"distribution": "normal"}, "'uniform' or 'erk'"),
    ],
)
def test_mistakes_change_nothing(options, message):
    model = mlp()
    with pytest.raises(ValueError, match=message):
        st.sparsify(model, **{"sparsity": 0.5, "force": True, **options})
    assert not sparse_layers(model)


def test_a_lone_layer_is_pointed_to_from_dense():
    with pytest.raises(ValueError, match="from_dense"):
        st.sparsify(nn.Linear(300, 300), 0.9)


@pytest.mark.parametrize("make", [mlp, lambda: sparse_mlp(0)])
def test_blocks_are_kept_whole(make):
    model = make()
    assert len(st.sparsify(model, 0.5, block=(4, 8), force=True)) == 3
    for layer in model[::2]:
        filled = nn.functional.avg_pool2d(mask_of(layer).float()[None], (4, 8), ceil_mode=True)
        assert set(filled.unique().tolist()) == {0, 1}
        assert filled.sum() == round(filled.numel() / 2)


def test_erk_favours_small_layers_and_keeps_the_total():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(100, 50), nn.Linear(200, 200))
    st.sparsify(model, 0.8, distribution="erk", force=True)
    assert model[0].sparsity == 0
    assert model[1].entries / model[2].entries == pytest.approx(150 / 400, abs=1e-3)
    assert sum(layer.entries for layer in model) == pytest.approx(0.2 * 45016, abs=1)


def test_tied_weights_stay_tied():
    shared = nn.Linear(8, 8)
    model = nn.Sequential(nn.Embedding(8, 8), shared, nn.Linear(8, 8), shared, nn.Linear(8, 8))
    model[2].weight, model[4].weight = shared.weight, model[0].weight
    report = st.sparsify(model, 0.5, force=True)
    assert model[1] is model[3] and model[1].values is model[2].values and model[1].bias is not model[2].bias
    assert model[4].weight is model[0].weight and "tied to a module" in report.layers[-1].reason
    st.sparsify(model, 0.75)
    assert model[1].values is model[2].values and model[2].entries == 16
    st.densify(st.freeze(model))
    assert model[1].weight is model[2].weight


@pytest.mark.parametrize("finish", [lambda model: model.eval(), st.freeze])
def test_pytorchs_encoder_which_reads_weight(finish, monkeypatch):
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2).eval()
    st.sparsify(model, 0.8, force=True)
    assert len(sparse_layers(model)) == 4
    x, padding = torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[5], [3]])
    expected = st.densify(copy.deepcopy(model))(x, src_key_padding_mask=padding)
    monkeypatch.setattr(st.SparseLinear, "_dense_weight", lambda _: pytest.fail("it made a dense W"))
    with torch.no_grad():
        assert_close(finish(model)(x, src_key_padding_mask=padding), expected)


@pytest.mark.parametrize("finish", [lambda model: model, st.freeze])
@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_an_encoder_whose_first_layer_is_dense_hands_on_nested_tensors(finish):
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2).eval()
    st.sparsify(model, 0.8, force=True, exclude="layers.0")
    x, padding = torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[5], [3]])
    twin = st.densify(copy.deepcopy(model))
    with torch.no_grad():
        assert_close(*(each(x, src_key_padding_mask=padding) for each in (finish(model), twin)))


def test_a_swap_loses_nothing_that_was_put_on_a_layer():
    model, calls = nn.Sequential(*(nn.Linear(8, 8) for _ in range(4))), []
    model[0].note = "kept"
    model[1].weight.register_hook(calls.append)
    model[2].register_buffer("scale", torch.ones(1))
    model[3].register_state_dict_pre_hook(lambda *_: None)
    reasons = [layer.reason for layer in st.sparsify(model, 0.5, force=True)]
    assert reasons[1:] == ["it has hooks", "it holds more than a weight and a bias", "it has hooks"]
    handle = model[0].register_forward_hook(lambda *_: calls.append("forward"))
    st.densify(model)(torch.ones(8))
    handle.remove()
    model(torch.ones(8))
    assert model[0].note == "kept" and calls == ["forward"]


def test_gpt2s_conv1d_which_holds_w_transposed():
    config = transformers.GPT2Config(n_embd=16, n_layer=1, n_head=2, vocab_size=30, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config).eval()
    masked = copy.deepcopy(model)
    for layer in masked.modules():
        if type(layer).__name__ == "Conv1D":
            prune.remove(prune.l1_unstructured(layer, "weight", 0.75), "weight")
    st.sparsify(model, 0.75, force=True)
    tokens = torch.randint(30, (2, 7))
    assert len(sparse_layers(model)) == 4 and model.lm_head.weight is model.transformer.wte.weight
    assert_close(model(tokens).logits, masked(tokens).logits)
    assert torch.equal(model.transformer.h[0].mlp.c_fc.weight, masked.transformer.h[0].mlp.c_fc.weight)
    assert_close(st.densify(model).state_dict(), masked.state_dict(), atol=0, rtol=0)
    assert_close(model(tokens).logits, masked(tokens).logits)
