"""The directive, on Halide's own wheel."""

import ctypes
import json

import halide as hl
import numpy as np
import pytest
import spillway.halide as sh

OPENCL = hl.get_host_target().with_feature(hl.TargetFeature.OpenCL)
EXPECTED = np.fromfunction(lambda y, x: 2 * x * y + 5000, (64, 64))


def define(out, on_gpu, memory=sh.Global):
    x, y, xo, yo, xi, yi = hl.vars("x y xo yo xi yi")
    stage = hl.Func("stage")
    stage[x, y] = x * y
    out[x, y] = stage[x - 50, y - 50] + stage[x + 50, y + 50]
    if on_gpu:
        out.gpu_tile(x, y, xo, yo, xi, yi, 16, 16)
        stage.compute_at(out, xo).store_in(memory).gpu_threads(x, y)
    else:
        out.split(y, yo, yi, 8).parallel(yo)
        stage.compute_at(out, yo).store_in(memory)
    out.set_estimates([(0, 64), (0, 64)])
    return out


@pytest.mark.parametrize("wrap", [lambda func: func, hl.Pipeline])
@pytest.mark.parametrize(("memory", "on_gpu"), [(sh.GlobalContiguous, False), (sh.GlobalInterleaved, True)])
def test_an_enabled_pipeline_runs_in_the_pool(wrap, memory, on_gpu):
    pipeline = wrap(define(hl.Func("out"), on_gpu, memory))
    target = OPENCL if on_gpu else hl.get_host_target()
    sh.enable(pipeline, max_slots=1)
    sh.release_pools()
    result = pipeline.realize([64, 64], target)
    result.copy_to_host()
    np.testing.assert_array_equal(np.asarray(result), EXPECTED)
    (launch,) = json.loads(sh.explain(pipeline, target, "query").json())["launches"]
    assert sh.release_pools() == launch["pool_bytes"] == launch["slot_bytes"] > 0


def test_explain_prints_a_plan_for_an_h100():
    plan = sh.explain(define(hl.Func("out"), True), "host-cuda")
    assert plan.peak_bytes >= 16 * 53824
    assert "stage" in str(plan) and "<svg" in plan.svg()


def test_mistakes():
    out = define(hl.Func("out"), False)
    with pytest.raises(TypeError, match="halide.Func or a halide.Pipeline"):
        sh.enable(hl.Var())
    with pytest.raises(TypeError, match="no option 'slots'"):
        sh.enable(out, slots=1)
    with pytest.raises(TypeError, match="max_slots can't be 'few'"):
        sh.enable(out, max_slots="few")
    with pytest.raises(hl.HalideError, match="negative limit"):
        sh.enable(out, max_slots=-1)
    with pytest.raises(ValueError, match="a kernel has no option 'threads'"):
        sh.enable(out, kernels={out: {"threads": 1}})
    with pytest.raises(TypeError, match="kernels can't be 3"):
        sh.enable(out, kernels=3)
    with pytest.raises(hl.HalideError, match="has stage, but no Func of that name"):
        sh.enable(out, kernels={"stage": {"max_slots": 1}})


def test_options_for_one_kernel():
    out = define(hl.Func("out"), True)
    sh.enable(out, max_slots=5, kernels={out: {"max_slots": 2, "max_threads": 96}})
    (launch,) = json.loads(sh.explain(out, "host-cuda").json())["launches"]
    assert (launch["slots"], launch["threads"]) == (2, 96)


def test_a_tuning_is_saved_and_loaded(tmp_path):
    out, calls = define(hl.Func("out"), False), []
    sh.enable(out)
    tuning = sh.tune(lambda: out.realize([64, 64]), lambda done, left: calls.append(done))
    tuning.save(tmp_path / "tuning.json")
    sh.use_tuning(sh.Tuning())
    assert "It was tuned" not in str(sh.explain(out, "host", "query"))
    sh.use_tuning(sh.Tuning.load(tmp_path / "tuning.json"))
    assert "It was tuned" in str(sh.explain(out, "host", "query"))
    sh.use_tuning(sh.Tuning())
    assert "out.s0" in str(tuning) and calls == list(range(1, len(calls) + 1))
    with pytest.raises(ZeroDivisionError):
        sh.tune(lambda: 1 / 0)


@hl.generator("stencil")
class Stencil(sh.Generator):
    spillway_options = {"max_slots": 3}  # noqa: RUF012
    out = hl.OutputBuffer(hl.Int(32), 2)

    def generate(self):
        define(self.out, False)


@pytest.mark.parametrize(
    ("params", "slots"),
    [
        ({}, 3),
        ({"spillway_max_slots": "2"}, 2),
        ({"spillway_kernels": "out.max_slots:4"}, 4),
        ({"spillway_enable": "false"}, 0),
    ],
)
def test_a_generator_takes_its_options_and_the_builds(params, slots):
    with hl.GeneratorContext(hl.get_host_target()):
        run = Stencil(generator_params=params).compile_to_callable()
    result = np.zeros((64, 64), np.int32)
    sh.release_pools()
    run(result)
    np.testing.assert_array_equal(result, EXPECTED)
    assert sh.release_pools() == slots * 70912  # 164 x 108 ints, rounded up to 128 bytes


def test_a_generator_compiles_ahead_of_time(tmp_path, monkeypatch):
    arguments = ["-g", "stencil", "-o", tmp_path, "-e", "object", "target=host", f"spillway_explain={tmp_path}/plan"]
    monkeypatch.setattr("sys.argv", ["generate", *map(str, arguments)])
    hl.main()
    assert b"spillway_lease_open" in (tmp_path / "stencil.o").read_bytes()
    assert hasattr(ctypes.CDLL(sh.runtime_library), "spillway_lease_open")
    assert "stage" in (tmp_path / "plan.txt").read_text()
