"""Convolutions, subclasses of nn.Linear, and a mixture's experts."""

import copy
import pickle

import pytest
import spillway
import spillway.torch as st
import torch
from architectures import ARCHITECTURES, TOKENS, dense, sparse
from models import assert_same_state, patterns_of, snapshot, sparse_layers
from torch import nn
from torch.testing import assert_close


def convolutions(stride=1):
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(6, 10, 1, stride), nn.Conv2d(10, 10, 3), nn.Conv2d(10, 4, 1, bias=False))


def sparse_convolutions(stride=1):
    """And their dense twin."""
    model = convolutions(stride)
    assert [each.name for each in st.sparsify(model, 0.6, force=True)] == ["0", "2"]
    return model, st.densify(copy.deepcopy(model))


@pytest.mark.parametrize("finish", [lambda model: model, st.freeze])
@pytest.mark.parametrize("stride", [1, 2, (1, 3)])
@pytest.mark.parametrize("format", [torch.contiguous_format, torch.channels_last])
def test_a_convolution_has_its_twins_values_gradients_and_memory_format(finish, stride, format):
    model, twin = sparse_convolutions(stride)
    finish(model)
    for shape in (3, 6, 15, 17), (1, 6, 5, 9), (0, 6, 9, 9):
        x = torch.randn(shape).contiguous(memory_format=format)
        with torch.no_grad():
            assert_close(model[0](x), twin[0](x), check_stride=len(x) > 1)
            assert_close(model(x[..., 1:]), twin(x[..., 1:]))
            assert_close(*(each(x.sum(0)) for each in (model, twin)))
        x.requires_grad_()
        assert_close(*(torch.autograd.grad(each(x).square().sum(), x) for each in (model, twin)))
    with pytest.raises(spillway.Error, match="images of 6 channels"):
        model(torch.ones(2, 5, 5, 6))


@pytest.mark.parametrize("finish", [lambda model: model, st.freeze])
def test_a_convolution_saves_copies_and_exports_as_its_twin(finish):
    (model, twin), x = sparse_convolutions(2), torch.randn(2, 6, 16, 16)
    assert_same_state(finish(model).state_dict(), twin.state_dict())
    loaded = convolutions(2)
    st.load_state_dict(loaded, model.state_dict())
    graphs = torch.export.export(model, (x,)).module(), torch.fx.symbolic_trace(model)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    for other in loaded, pickle.loads(pickle.dumps(model)), compiled, *graphs:
        assert_close(other(x), twin(x))
    assert len(sparse_layers(loaded)) == 2 and type(twin[0]) is nn.Conv2d and twin[0].stride == (2, 2)
    with torch.autocast("cpu"):
        assert_close(model(x), twin(x), atol=0.02, rtol=0.02)


def test_a_schedule_trains_the_convolutions_that_it_is_told_to():
    model, x = convolutions(), torch.randn(4, 6, 8, 8)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    with pytest.raises(ValueError, match="`include` does not name"):
        st.RigL(model, optimizer, 0.5, force=True)
    model(x).square().mean().backward()
    optimizer.step()
    schedule = st.RigL(model, optimizer, 0.5, every=2, include="*", force=True)
    before, losses = patterns_of(model), []
    for _ in range(12):
        optimizer.zero_grad()
        losses.append(model(x).square().mean())
        losses[-1].backward()
        optimizer.step()
        schedule.step()
    assert losses[-1] < losses[0] / 2 and patterns_of(model) != before and model[0].sparsity == 0.5


def test_the_report_has_the_shares_that_it_reached():
    report = st.sparsify(convolutions(), 0.5, calibration=[torch.randn(1, 6, 5, 5)], force=True)
    assert report.parameter_share == pytest.approx(100 / (100 + 900 + 20))
    assert report.arithmetic_share == pytest.approx((60 * 25 + 40 * 9) / (60 * 25 + 940 * 9))
    assert "10% of the parameters, and 19% of the arithmetic" in str(report)
    model = dense("mixtral")
    report = st.sparsify(model, 0.5, include="*.experts", force=True)
    experts, attention, routers, head = 2 * 2 * 3 * 16 * 32, 2 * 16 * (16 + 8 + 8 + 16), 2 * 4 * 16, 40 * 16
    assert report.arithmetic_share == pytest.approx(experts / (experts + attention + routers + head))


@pytest.mark.parametrize("calibration", [None, [torch.ones(2, 5, 16)]])
def test_the_arithmetic_counts_weights_that_are_in_no_linear_layer(calibration):
    report = st.sparsify(nn.TransformerEncoderLayer(16, 2, 32), 0.5, calibration=calibration, force=True)
    assert report.arithmetic_share == pytest.approx(2 * 16 * 32 / (2 * 16 * 32 + 4 * 16 * 16))


@pytest.mark.parametrize("name", ["mixtral", "falcon"])
def test_nearly_all_of_the_blocks_are_swapped_and_come_back(name):
    model = dense(name, hidden_size=256, intermediate_size=256, num_hidden_layers=1)
    kinds, keys = [type(each) for each in model.modules()], [key for key, _ in model.named_parameters()]
    total = sum(each.numel() for key, each in model.named_parameters() if ".0." in key)
    report = st.sparsify(model, 0.5)
    assert sum(each.shape[0] * each.shape[1] for each in report if each.is_sparse) > 0.9 * total
    found = model(**TOKENS).logits
    assert_close(found, st.densify(model)(**TOKENS).logits)
    assert [type(each) for each in model.modules()] == kinds and [key for key, _ in model.named_parameters()] == keys


def test_experts_that_stay_dense_are_left_as_they_were():
    model = dense("mixtral")
    parameters, attributes = list(model.parameters()), set(vars(model.model.layers[0].mlp.experts))
    st.sparsify(model, 0.9)
    st.load_state_dict(model, snapshot(model))
    assert list(map(id, model.parameters())) == list(map(id, parameters))
    assert set(vars(model.model.layers[0].mlp.experts)) == attributes


@pytest.mark.parametrize("name", ["mixtral", "gpt_oss"])
def test_experts_keep_the_dense_models_keys_and_gradients(name):
    model = dense(name)
    stale = torch.optim.SGD(model.model.layers[0].mlp.experts.parameters())
    st.sparsify(model, 0.6, exclude="*.0.mlp.experts.down_proj.1", force=True)
    twin = dense(name)
    twin.load_state_dict(model.state_dict())
    for each in model, twin:
        each(**TOKENS, labels=TOKENS["input_ids"]).loss.backward()
    assert_close(model.model.embed_tokens.weight.grad, twin.model.embed_tokens.weight.grad)
    with pytest.raises(spillway.Error, match="made before a stack of experts was swapped"):
        stale.step()

    with torch.device("meta"):
        empty = dense(name)
    others = [(dense(name), model.state_dict()), (dense(name), st.state_dict(model)), (empty, model.state_dict())]
    for other, state in others:
        st.load_state_dict(other, state)
        assert patterns_of(other) == patterns_of(model)
        assert_same_state(other.state_dict(), model.state_dict())
    for other in copy.deepcopy(model), st.freeze(copy.deepcopy(model)):
        other.load_state_dict(model.state_dict())
        assert_close(other(**ARCHITECTURES[name][2]).logits, twin(**TOKENS).logits)


@torch.no_grad()
def test_a_write_to_a_stack_in_a_state_dict_reaches_its_experts():
    model, key = sparse("mixtral"), "model.layers.0.mlp.experts.down_proj"
    state, before = model.state_dict(), snapshot(model)[key]
    state[key].mul_(2)
    assert_close(model.state_dict()[key], 2 * before)
    model.get_submodule(key)[0].values.mul_(2)
    assert_close(state[key][0], 4 * before[0])
