"""A frozen layer's W has a type of its own, and making one takes little memory."""

import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import spillway
import spillway.torch as st
import torch
from models import pruned_linear
from torch import nn
from torch.nn.utils import prune
from torch.testing import assert_close

TYPES = [torch.float32, torch.float16, torch.bfloat16]


def sparse_model(density=0.5, dtype=torch.float32, sizes=(200, 90)):
    return nn.Sequential(st.SparseLinear.from_dense(pruned_linear(*sizes, density))).to(dtype)


def bytes_of(model):
    return model[0]._packed.layer.packed_bytes()


@pytest.mark.parametrize("density", [0.5, 0.1])
@pytest.mark.parametrize("own", TYPES)
@pytest.mark.parametrize("dtype", [None, *TYPES])
def test_w_is_rounded_to_the_type_and_the_activations_keep_theirs(density, own, dtype):
    source = sparse_model(density, own)
    w = source[0].weight.detach().to(dtype or own).double()
    model = st.freeze(copy.deepcopy(source), dtype)
    assert_close(model[0].weight.detach(), w.to(own), atol=0, rtol=0)
    at_first = bytes_of(model)
    assert (dtype or own).itemsize <= at_first / model[0].entries < (dtype or own).itemsize + 3.5
    for tokens in 1, 4, 16, 128:
        x = torch.randn(tokens, 200, dtype=own)
        expected = (x.double() @ w.T + model[0].bias).to(own)
        assert_close(model(x), expected, atol=1e-5 if own == torch.float32 else 0.01, rtol=0.01)
    assert bytes_of(model) == at_first


@pytest.mark.parametrize("density", [0.5, 0.1])
@pytest.mark.parametrize("scale_columns", [0, 32])
def test_int8_survives_copies_loads_casts_and_export(density, scale_columns):
    source, x = sparse_model(density), torch.randn(3, 200, requires_grad=True)
    model = st.freeze(copy.deepcopy(source), torch.int8, scale_columns)
    w, exact = model[0].weight.detach().clone(), source[0].weight.detach()
    assert 0 < (w - exact).abs().max() <= exact.abs().max() / 250
    assert bytes_of(model) < bytes_of(st.freeze(copy.deepcopy(source), torch.bfloat16)) + 4 * 90 * 7
    loaded = st.freeze(sparse_model(0.3), torch.int8, scale_columns)
    loaded.load_state_dict(model.state_dict())
    again = st.freeze(st.freeze(copy.deepcopy(source)), torch.int8, scale_columns)
    for other in pickle.loads(pickle.dumps(model)), loaded, again, copy.deepcopy(model).bfloat16().float():
        assert torch.equal(other[0].weight.detach(), w) and bytes_of(other) == bytes_of(model)
    expected = nn.functional.linear(x, w, model[0].bias)
    assert_close(torch.export.export(model, (x,)).module()(x), expected)
    assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (model(x), expected)))


def test_a_bad_type_or_weight_changes_nothing():
    model = nn.Sequential(pruned_linear(200, 90, 0.5), pruned_linear(90, 50, 0.5))
    st.sparsify(model, force=True)
    model[1].values.data[3] = 1e6
    for options, message in [
        ({"dtype": torch.float64}, "not torch.float64"),
        ({"scale_columns": 32}, "needs dtype=torch.int8"),
        ({"dtype": torch.int8, "scale_columns": 33}, "power of two"),
        ({"dtype": torch.float16}, "layer 1 has weights that are too large"),
    ]:
        with pytest.raises(spillway.Error, match=message):
            st.freeze(model, **options)
    model[1].values.data[3] = torch.nan
    with pytest.raises(spillway.Error, match="layer 1: int8 can't hold the Inf or NaN"):
        st.freeze(model, torch.int8)
    assert all(layer.values.requires_grad for layer in model)


@pytest.mark.parametrize("dtype", [None, torch.bfloat16, torch.int8])
def test_a_nearly_full_layer_takes_pytorchs_product_unless_that_would_spread_nan(dtype):
    model, x = st.freeze(sparse_model(0.95, sizes=(2100, 700)), dtype), torch.randn(2, 130, 2100)
    w = model[0].weight.detach()

    def run():
        with torch.profiler.profile() as profile:
            y = model(x)
        return y, any(event.name == "aten::linear" for event in profile.events())

    y, is_dense = run()
    assert is_dense
    assert_close(y, nn.functional.linear(x, w, model[0].bias), atol=1e-4, rtol=0)
    x[0, 0, 5] = torch.nan
    y, is_dense = run()
    crow_indices, col_indices = model[0]._csr()[1:]
    is_connected = torch.sparse_csr_tensor(crow_indices, col_indices, torch.ones(len(col_indices)), w.shape).to_dense()[
        :, 5
    ]
    assert not is_dense and torch.equal(y[0, 0].isnan(), is_connected.bool()) and y[1].isfinite().all()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("sparsity", [0, 0.3, 0.7, 1])
def test_pruning_keeps_the_largest_and_of_equals_the_earlier(dtype, is_masked, sparsity):
    model = nn.Sequential(nn.Linear(700, 500, dtype=dtype))
    w = model[0].weight.data.mul_(torch.rand(500, 700) < 0.9)
    w[::3] = (w[::3] * 200).round() / 200
    w[0, :3] = torch.tensor([torch.nan, -torch.inf, 1e-7])
    kept = torch.rand(500, 700) < 0.8 if is_masked else w != 0
    if is_masked:
        prune.custom_from_mask(model[0], "weight", kept)
    keys = w.double().abs().nan_to_num(torch.inf).masked_fill(~kept, -1).flatten()
    places = keys.sort(descending=True, stable=True).indices[: min(round((1 - sparsity) * 350000), int(kept.sum()))]
    st.sparsify(model, sparsity, force=True)
    assert torch.equal(model[0]._places(), places.sort().values)
    assert_close(model[0].values.detach(), w.flatten()[places.sort().values], atol=0, rtol=0, equal_nan=True)


def test_layers_are_swapped_from_40_percent():
    for sparsity, is_swapped in (0.35, False), (0.4, True):
        assert [each.is_sparse for each in st.sparsify(nn.Sequential(nn.Linear(256, 256)), sparsity)] == [is_swapped]


PEAKS = """
import sys, torch, spillway.torch as st
from pathlib import Path

def kilobytes(name):
    return next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if name in line)

def peak(work):
    Path("/proc/self/clear_refs").write_text("5")
    before = kilobytes("VmRSS")
    work()
    return (kilobytes("VmHWM") - before) * 1024 / (2 * 4096 * 4096)

for side in 512, 4096:
    model = torch.nn.Sequential(torch.nn.Linear(side, side, dtype=torch.bfloat16))
    peaks = peak(lambda: st.sparsify(model, float(sys.argv[1]))), peak(lambda: st.freeze(model))
print(*peaks)
"""


@pytest.mark.parametrize("sparsity", [0.5, 0.85])
def test_pruning_and_freezing_each_peak_under_twice_the_dense_bytes(sparsity):
    printed = subprocess.run([sys.executable, "-c", PEAKS, str(sparsity)], check=True, capture_output=True).stdout
    print(printed)
    assert all(0.1 < float(each) < 2 for each in printed.split())


def test_the_benchmark_writes_its_figures_and_its_plot(tmp_path):
    script = Path(__file__).parents[2] / "examples/pytorch/serve.py"
    options = ["--shape", "512", "640", "--sparsities", "0.5", "--tokens", "2", "--turns", "1", "--output", tmp_path]
    subprocess.run([sys.executable, "-B", script, *options], check=True)
    megabytes = {row["name"]: row["megabytes"] for row in json.loads((tmp_path / "serve.json").read_text())["rows"]}
    assert 0.5 < megabytes["sparse bfloat16"] / megabytes["dense bfloat16"] < 0.65
    assert "sparse int8" in (tmp_path / "serve.svg").read_text()
