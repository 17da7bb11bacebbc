"""A frozen model outside Python's modules: exported, compiled ahead of time, and in ONNX."""

import copy
import gc

import onnxruntime
import pytest
import spillway.torch as st
import torch
from models import sparse_mlp
from spillway.torch import _packed
from torch.testing import assert_close

ANY_BATCH = ({0: torch.export.Dim("batch")},)


def through_a_file(program, folder):
    torch.export.save(program, folder / "model.pt2")
    return lambda: torch.export.load(folder / "model.pt2").module()


def through_aotinductor(program, folder):
    path = torch._inductor.aoti_compile_and_package(program, package_path=str(folder / "model.pt2"))
    return lambda: torch._inductor.aoti_load_package(path)


@pytest.mark.parametrize("through", [through_a_file, through_aotinductor])
def test_an_exported_frozen_model_outlives_it_and_packs_once(through, tmp_path, monkeypatch):
    source, x = sparse_mlp(), torch.randn(9, 12)
    program = torch.export.export(st.freeze(copy.deepcopy(source)), (x[:5],), dynamic_shapes=ANY_BATCH)
    called = {str(node.target) for node in program.graph.nodes if node.op == "call_function"}
    assert called == {"spillway.frozen_linear.default", "aten.tanh.default"}
    load = through(program, tmp_path)
    del program
    gc.collect()
    run = load()
    assert_close(run(x), source(x))
    monkeypatch.setattr(_packed, "pattern_of", lambda *_: pytest.fail("it packed W again"))
    assert_close(run(x[:3]), source(x[:3]))


@pytest.mark.parametrize("finish", [lambda model: model.eval(), st.freeze])
def test_onnx_gets_a_standard_graph(finish, tmp_path):
    model, x = finish(sparse_mlp()), torch.randn(9, 12)
    path = tmp_path / "model.onnx"
    torch.onnx.export(model, (x[:5],), path, input_names=["x"], dynamo=True, dynamic_shapes=ANY_BATCH)
    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy()})
    assert_close(torch.from_numpy(y), model(x))
