"""Pruning with calibration data, to N:M, and layer by layer."""

import copy
import itertools

import pytest
import spillway.torch as st
import torch
import transformers
from architectures import ARCHITECTURES, TEXT, TOKENS, dense
from models import assert_same_state, mask_of, mlp, snapshot, sparse_layers
from torch import nn
from torch.testing import assert_close


def correlated(samples, features):
    return torch.randn(samples, features) @ (torch.randn(features, features) / features**0.5 + torch.eye(features))


def wanda(w, x, group, kept):
    """Algorithm 1 of its paper, in float64."""
    scores = (w.abs() * x.norm(dim=0)).view(len(w), -1, group)
    return w.view_as(scores).scatter(2, scores.argsort(2)[..., : group - kept], 0).view_as(w)


def sparsegpt(w, x, group, kept):
    """Sections 3.1 to 3.3 of its paper, in float64, with each column's own inverse Hessian in place of a factor."""
    w, hessian = w.clone(), 2 * x.T @ x
    hessian += 0.01 * hessian.diagonal().mean() * torch.eye(len(hessian))
    inverse_rows = [torch.linalg.inv(hessian[column:, column:])[0] for column in range(len(hessian))]
    pivots, pruned, step = torch.stack([row[0] for row in inverse_rows]), torch.zeros_like(w).bool(), group or 128
    for column, row in enumerate(inverse_rows):
        if column % step == 0:
            losses = w[:, column : column + step] ** 2 / pivots[column : column + step]
            limit = losses.kthvalue(group - kept, keepdim=True).values if group else losses.median()
            pruned[:, column : column + step] = losses <= limit
        w[:, column:] -= torch.outer(w[:, column] * pruned[:, column] / row[0], row)
    return w.masked_fill(pruned, 0)


@pytest.mark.parametrize(
    "method, sparsity, reference, group, kept",
    [
        ("wanda", 0.5, wanda, 200, 100),
        ("wanda", "2:4", wanda, 4, 2),
        ("sparsegpt", 0.5, sparsegpt, 0, 0),
        ("sparsegpt", "2:4", sparsegpt, 4, 2),
        ("sparsegpt", "1:5", sparsegpt, 5, 1),
    ],
)
def test_each_method_matches_its_paper(method, sparsity, reference, group, kept):
    model, x = nn.Sequential(nn.Linear(200, 12)), correlated(600, 200)
    w = model[0].weight.detach().double()
    (report,) = st.sparsify(model, sparsity, method=method, calibration=x.split(70), force=True)
    expected = reference(w, x.double(), group, kept)
    assert torch.equal(mask_of(model[0]), expected != 0)
    assert_close(model[0].weight.detach(), expected.float(), atol=1e-5, rtol=1e-4)
    assert report.error == pytest.approx(
        float((x.double() @ (w - expected).T).norm() / (x.double() @ w.T).norm()), 1e-3
    )


class Tangle(nn.Module):
    """Its blocks have a skip connection and other work between them, and write to their arguments."""

    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.ReLU(inplace=True), nn.Linear(16, 16)) for _ in range(3))
        self.head, self.unused, self.dropout = nn.Linear(16, 8), nn.Linear(16, 16), nn.Dropout()

    def forward(self, x):
        return self.head(self.blocks[2](self.blocks[1](self.blocks[0](self.dropout(x))).add_(1)))


def test_a_block_sees_what_the_pruned_one_before_it_gives():
    model, x = Tangle(), correlated(300, 16)
    original, given = copy.deepcopy(model).eval(), x.clone()
    report = {each.name: each for each in st.sparsify(model, 0.5, method="wanda", calibration=[x], force=True)}
    assert model.training and model.dropout.training and torch.equal(x, given)
    with torch.no_grad():
        # What is computed between blocks can only come from the dense pass.
        between = original.blocks[1](original.blocks[0](x.clone())) + 1
        inputs = [x.relu(), model.blocks[0](x.clone()).relu(), between.relu()]
        for index, each in enumerate(inputs):
            assert_close(model.blocks[index][1].weight, wanda(original.blocks[index][1].weight, each, 16, 8))
        assert_close(model.head.weight, wanda(original.head.weight, model.blocks[2](between), 16, 8))
    assert "magnitude, since it saw no data" in report["unused"].reason and model.unused.sparsity == 0.5
    assert report["unused"].error is None and 0 < report["head"].error < 1


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_sparsegpt_beats_magnitude_on_each_architecture(name):
    original, errors = dense(name), {}
    inputs = ARCHITECTURES[name][2]
    batches = [{key: each.roll(turn) for key, each in inputs.items()} for turn in range(3)]
    for method in "magnitude", "sparsegpt":
        model = copy.deepcopy(original)
        report = st.sparsify(model, 0.5, method=method, calibration=iter(batches), force=True, progress=False)
        errors[method] = sum(each.error for each in report if each.error is not None)
        assert model.config == original.config and len(sparse_layers(model)) >= 8
        assert_close(model(**inputs).logits, st.densify(model)(**inputs).logits)
    assert 0 < errors["sparsegpt"] < errors["magnitude"]


def inputs_of(model, name, batches):
    found = []
    with model.get_submodule(name).register_forward_pre_hook(lambda _, args: found.append(args[0].flatten(0, -2))):
        for batch in batches:
            model(**batch)
    return torch.cat(found).detach()


class Loop(nn.Module):
    """It calls its stage's layers itself, and again, and takes a detour first if it is asked to."""

    def __init__(self):
        super().__init__()
        self.stages, self.detour = nn.ModuleList([nn.Sequential(nn.Linear(16, 16), nn.Tanh())]), nn.Linear(16, 16)

    def forward(self, x, detour):
        x = self.detour(x) if detour else x
        for layer in [*self.stages[0]] * 3:
            x = layer(x)
        return x


@pytest.mark.parametrize(
    "make, batches, name, exclude",
    [
        (mlp, [{"input": correlated(90, 12)}], "2", None),
        (lambda: dense("llama", num_hidden_layers=3), [TOKENS], "model.layers.2.mlp.up_proj", ["*.1", "*.2.self_attn"]),
        (lambda: dense("llama"), [TOKENS | {"use_cache": True}], "model.layers.1.self_attn.q_proj", None),
        (lambda: dense("t5"), [ARCHITECTURES["t5"][2]], "decoder.block.1.layer.1.EncDecAttention.k", None),
        (Loop, [{"x": correlated(20, 16), "detour": each} for each in (False, True, True)], "stages.0.0", None),
    ],
)
def test_a_layer_sees_all_of_its_inputs_from_the_pruned_layers_before_it(make, batches, name, exclude):
    model = make()
    twin = copy.deepcopy(model)
    st.sparsify(model, 0.5, method="wanda", calibration=batches, exclude=exclude, force=True)
    layer, original = model.get_submodule(name), twin.get_submodule(name)
    model.set_submodule(name, original)
    x, w = inputs_of(model, name, batches), original.weight.detach()
    assert_close(layer.weight.detach(), wanda(w, x, w.shape[1], w.shape[1] // 2))


@pytest.mark.parametrize("name", ["llama", "bert", "mixtral", "gpt_oss", "opt", "t5"])
@pytest.mark.parametrize("is_tuple", [False, True])
def test_padding_is_not_data(name, is_tuple):
    if name == "opt":
        model = transformers.OPTForCausalLM(transformers.OPTConfig(**TEXT, ffn_dim=32)).eval()
    else:
        model = dense(name)
    models, tokens = [model, copy.deepcopy(model)], torch.arange(1, 25)[None]
    for model, length in zip(models, (24, 64)):
        # A decoder's tokens are as many as its encoder's, but fewer of them are padding.
        source = nn.functional.pad(tokens[:, : 12 if name == "t5" else 24], (0, length))[:, :length]
        target = nn.functional.pad(tokens, (0, length - 24))
        batch = {"input_ids": source, "attention_mask": source != 0}
        if name == "t5":
            batch |= {"decoder_input_ids": target, "decoder_attention_mask": target != 0}
        if is_tuple:
            batch = tuple(batch.values())
        st.sparsify(model, 0.5, method="wanda", calibration=[batch], force=True)
    assert_same_state(*(model.state_dict() for model in models))


@pytest.mark.parametrize("first, second", [("magnitude", "wanda"), ("wanda", "sparsegpt"), ("sparsegpt", "wanda")])
@pytest.mark.parametrize("sparsity", [0.5, 0.55])
def test_pruning_again_by_another_method_does_not_overshoot(first, second, sparsity):
    model, x = nn.Sequential(nn.Linear(512, 32)), [torch.randn(600, 512) * torch.linspace(0.2, 2, 512)]
    model[0].weight.data.normal_().mul_(torch.rand(32, 1) + 0.2)
    st.sparsify(model, 0.5, method=first, calibration=x, force=True)
    st.sparsify(model, sparsity, method=second, calibration=x)
    assert model[0].sparsity == pytest.approx(sparsity, abs=0.002)


@pytest.mark.parametrize(
    "x, said",
    [
        (torch.arange(60.0).sin().view(5, 12), "SparseGPT; its Hessian, from 5 samples, was singular"),
        (torch.arange(600.0).square().sin().view(50, 12).index_fill(1, torch.tensor(3), 0), "was singular"),
        (torch.zeros(50, 12), "magnitude, since its inputs were all zero"),
        (torch.full((50, 12), torch.inf), "magnitude, since its inputs had Inf or NaN"),
    ],
)
def test_poor_inputs_are_handled_and_reported(x, said):
    model = mlp()
    report = st.sparsify(model, 0.5, method="sparsegpt", calibration=[x], force=True)
    assert said in report.layers[0].reason and said in str(report)
    assert all(layer.sparsity == 0.5 and layer.values.isfinite().all() for layer in sparse_layers(model))


@pytest.mark.parametrize("method", ["wanda", "sparsegpt"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_sparse_layer_is_pruned_further_and_regrows_nothing(method, dtype):
    model, x = mlp().to(dtype), correlated(100, 12).to(dtype)
    st.sparsify(model, 0.25, force=True)
    before = mask_of(model[2])
    with torch.inference_mode(), torch.autocast("cpu"):
        st.sparsify(model, 0.75, method=method, calibration=[x.clone()])
    assert model[2].sparsity == 0.75 and not (mask_of(model[2]) & ~before).any() and model[2].values.dtype == dtype


def test_n_of_m_by_magnitude_and_a_sparsity_for_each_layer():
    model = nn.Sequential(nn.Linear(10, 6), nn.Linear(6, 10), nn.Linear(10, 10), nn.Linear(10, 4))
    w = model[0].weight.detach().abs()
    report = st.sparsify(model, {"[012]": 0.9, "0": "1:4", "2": None}, force=True)
    for row, first in itertools.product(range(6), (0, 4, 8)):
        assert mask_of(model[0])[row, first : first + 4].nonzero().tolist() == [[w[row, first : first + 4].argmax()]]
    assert model[1].sparsity == 0.9 and [each.reason for each in report][2:] == ["no sparsity is given for it"] * 2


def test_the_report_says_when_pruning_is_likely_to_hurt():
    x = [correlated(100, 12)]
    assert "likely to hurt" in str(st.sparsify(model := mlp(), 0.5, force=True))
    assert "likely to hurt" not in str(st.sparsify(model))
    assert "likely to hurt" not in str(st.sparsify(mlp(), 0.5, method="sparsegpt", calibration=x, force=True))
    assert "likely to hurt" in str(st.sparsify(mlp(), 0.9, method="sparsegpt", calibration=x, force=True))


def test_it_shows_its_progress(capsys):
    for progress in True, False:
        st.sparsify(mlp(), 0.5, method="wanda", calibration=[torch.ones(3, 12)], force=True, progress=progress)
        assert ("3/3" in capsys.readouterr().err) == progress


@pytest.mark.parametrize(
    "sparsity, options, said",
    [
        (0.5, {"method": "obs"}, "not 'obs'"),
        (0.5, {"method": "wanda"}, "needs a sparsity, and calibration"),
        (0.5, {"method": "wanda", "calibration": []}, "no batches"),
        (0.5, {"method": "wanda", "calibration": ["some text"]}, "Tokenize"),
        (0.5, {"method": "wanda", "calibration": [torch.ones(3, 12), torch.ones(3, 5)]}, "shapes"),
        (0.5, {"method": "wanda", "calibration": [torch.ones(3, 12)], "block": (2, 2)}, "whole blocks"),
        (0.5, {"method": "wanda", "calibration": {"input": torch.ones(3, 12), "past_key_values": 1}}, "more than once"),
        ("4:2", {}, "like '2:4'"),
        ("2:4", {"distribution": "erk"}, "must be a number"),
        ({"0": 0.5, "nothing": 0.5}, {}, "'nothing', which matches no"),
        ({"0": 0.5, "2": 50}, {}, "from 0 to 1"),
    ],
)
def test_bad_options_or_data_change_nothing(sparsity, options, said):
    model = mlp()
    state = snapshot(model)
    with pytest.raises((ValueError, TypeError, RuntimeError), match=said):
        st.sparsify(model, sparsity, force=True, **options)
    assert_same_state(model.state_dict(), state)
    assert model.training and not any(each._forward_hooks or each._forward_pre_hooks for each in model.modules())
