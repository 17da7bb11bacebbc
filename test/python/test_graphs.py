"""What a change of W does to a layer that a CUDA graph holds. Here the graph is pretended; test_gpu.py has real ones."""

import pytest
import spillway.torch as st
import torch
from models import pruned_linear
from spillway import Error
from spillway.torch import _graphs
from torch import nn
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def in_a_graph(monkeypatch):
    for name in "hold", "still_hold":
        monkeypatch.setattr(_graphs, name, lambda owner: True)


def addresses(layer):
    return [each.data_ptr() for each in (layer.values, layer.crow_indices, layer.col_indices)]


@pytest.mark.parametrize("shift", [0, 1])
def test_as_many_entries_are_written_where_the_graph_reads(shift, recwarn):
    dense, x = pruned_linear(40, 30, 0.3), torch.randn(4, 40)
    layer = st.SparseLinear.from_dense(dense)
    layer(x)
    before = addresses(layer)
    dense.weight.data = 2 * dense.weight.detach().roll(shift, 0)
    layer.load_state_dict(dense.state_dict())
    assert addresses(layer) == before
    assert_close(layer(x), dense(x))
    assert sum("slower kernels" in str(each.message) for each in recwarn) == shift


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("load", [nn.Module.load_state_dict, st.load_state_dict])
def test_a_change_that_the_graph_cant_follow_is_refused(is_frozen, load):
    dense, x = pruned_linear(40, 30, 0.3), torch.randn(4, 40)
    model = nn.Sequential(st.SparseLinear.from_dense(dense))
    model = st.freeze(model) if is_frozen else model
    other = nn.Sequential(pruned_linear(40, 30, 0.6)).state_dict() | {"0.bias": dense.bias}
    with pytest.raises((Error, RuntimeError), match="in a CUDA graph.*torch.compiler.reset"):
        load(model, other)
    assert_close(model(x), dense(x))


def test_rigl_refuses_a_step_that_it_could_not_see():
    model = nn.Sequential(st.SparseLinear.from_dense(pruned_linear(40, 30, 0.3)))
    schedule = st.RigL(model, torch.optim.SGD(model.parameters(), 0.1), every=1)
    with pytest.raises(Error, match="RigL needs the gradient of 0"):
        schedule.step()
