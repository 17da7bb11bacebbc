"""A frozen layer's W has a type of its own, and making one takes little memory."""

import copy
import json
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import spillway
import spillway.torch as st
import torch
from models import pruned_linear
from spillway.torch._packed import _by_handle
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
    before = set(_by_handle)
    exported = torch.export.export(model, (x,)).module()
    assert_close(exported(x), expected)
    assert {_by_handle[each].layer.packed_bytes() for each in set(_by_handle) - before} == {bytes_of(model)}
    assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (model(x), expected)))


def test_a_bad_type_or_weight_changes_nothing():
    model = nn.Sequential(pruned_linear(200, 90, 0.5), pruned_linear(90, 50, 0.5))
    st.sparsify(model, force=True)
    model[1].values.data[3] = 1e6
    for options, message in [
        ({"dtype": torch.float64}, "not torch.float64"),
        ({"scale_columns": 32}, "needs dtype=torch.int8"),
        ({"dtype": torch.int8, "scale_columns": 33}, "power of two"),
        ({"dtype": torch.int8, "scale_columns": 64.0}, "power of two"),
        ({"dtype": torch.int8, "scale_columns": 2**31}, "power of two"),
        ({"dtype": torch.float16}, "layer 1 has weights that are too large"),
    ]:
        with pytest.raises(spillway.Error, match=message):
            st.freeze(model, **options)
    model[1].values.data[4] = torch.nan
    with pytest.raises(spillway.Error, match="layer 1 has weights that are too large"):
        st.freeze(model, torch.float16)
    with pytest.raises(spillway.Error, match="layer 1: int8 can't hold the Inf or NaN"):
        st.freeze(model, torch.int8)
    assert all(layer.values.requires_grad for layer in model)


@pytest.mark.parametrize("dtype, bad", [(torch.int8, torch.nan), (torch.float16, 1e6)])
def test_a_load_that_the_type_cannot_hold_changes_nothing(dtype, bad):
    model = nn.Sequential(nn.Linear(200, 90), nn.Linear(90, 50))
    st.sparsify(model, 0.5, force=True)
    st.freeze(model, dtype)
    before = {key: each.clone() for key, each in model.state_dict().items()}
    state = {key: 2 * each for key, each in before.items()}
    state["1.weight"][0, 0] = bad
    with pytest.raises(spillway.Error, match="layer 1"):
        st.load_state_dict(model, state)
    assert_close(dict(model.state_dict()), before, atol=0, rtol=0)


@torch.no_grad()
def test_a_write_that_is_rounded_says_so():
    model = st.freeze(sparse_model(), torch.int8)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model[0].weight.mul_(2)
    with pytest.warns(UserWarning, match="frozen as torch.int8"):
        model[0].weight.add_(model[0].weight.sign() * 1e-5)


FORK = """
import os, signal, torch, spillway.torch as st
torch.set_num_threads(2)
model, x = torch.nn.Sequential(torch.nn.Linear(512, 512)), torch.randn(512, 512)
st.sparsify(model, 0.05, force=True)
expected = st.freeze(model)(x).numpy()
exported = torch.export.export(model, (x,)).module()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(any(abs(each(x).numpy() - expected).max() > 1e-4 for each in (model, exported)))
assert os.wait()[1] == 0
"""


def test_a_forked_child_runs_a_layer_that_its_parent_multiplied_densely():
    subprocess.run([sys.executable, "-c", FORK], check=True)


@pytest.mark.parametrize("dtype", [None, torch.bfloat16, torch.int8])
def test_a_nearly_full_layer_takes_pytorchs_product_and_spreads_no_nan(dtype):
    model, x = st.freeze(sparse_model(0.95, sizes=(2100, 700)), dtype), torch.randn(2, 130, 2100)
    w = model[0].weight.detach()

    def run():
        with torch.profiler.profile() as profile:
            y = model(x)
        return y, any(event.name == "aten::addmm" for event in profile.events())

    y, is_dense = run()
    assert is_dense
    assert_close(y, nn.functional.linear(x, w, model[0].bias), atol=1e-4, rtol=0)
    x[0, 0, 5] = torch.nan
    spoilt, _ = run()
    values, crow_indices, col_indices = model[0]._csr()
    mask = torch.sparse_csr_tensor(crow_indices, col_indices, torch.ones_like(values), w.shape).to_dense()
    assert torch.equal(spoilt[0, 0].isnan(), mask[:, 5].bool())
    assert torch.equal(spoilt.flatten(0, 1)[1:], y.flatten(0, 1)[1:])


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
    model = nn.Sequential(nn.Linear(768, 512))
    st.sparsify(model, 0.4)
    st.densify(model)
    assert [each.is_sparse for each in st.sparsify(model)] == [True]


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
