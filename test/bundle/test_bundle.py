"""Runs copies of the GPU bundle that test/bundle_test.sh has built. No test here judges a time."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
PASSES = ["forward", "gradA", "gradW"]
STEPS = [*PASSES, "backward"]
SHAPES = [("float32", 256), ("float16", 256), ("bfloat16", 256), ("float32", 1), ("float32", 32), ("float32", 2048)]
RAGGED = ["sequences", "top_k", "graph"]
ODD_NAME = '<a & "b"> $(c)'


class Bundle:
    def __init__(self):
        self.folder = Path(shutil.copytree(ROOT / "build/gpu-bundle", "a bundle"))

    def command(self, api, *flags):
        prefix = [ROOT / "test/on_cuda.sh", ROOT / "build"] if api == "cuda" else []
        return [*prefix, self.folder / "run", "--device", api, "--seconds", "3600", *flags]

    def run(self, api, *flags, status=0, **variables):
        """Returns the report."""
        environment = {**os.environ, "SPILLWAY_SANITIZER": "", "SPILLWAY_PYTHON": "", **variables}
        result = subprocess.run(self.command(api, *flags), capture_output=True, env=environment, check=False)
        assert result.returncode == status, result.stderr.decode()
        return json.loads(Path("spillway-gpu/report.json").read_text())

    def fail(self, *flags, **variables):
        """Returns the error."""
        command = [self.folder / "run", *flags]
        result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **variables}, check=False)
        assert result.returncode == 1
        [line] = result.stderr.splitlines()
        return line

    def edit_cases(self, api, edit):
        path = self.folder / "data" / f"{api}.json"
        path.write_text(json.dumps(edit(json.loads(path.read_text()))))


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Bundle()


@pytest.fixture(scope="module")
def peers_on_cpu(tmp_path_factory):
    if not (ROOT / "build/gpu-bundle/lib/libpeer_cuSPARSE.so").exists():
        pytest.skip("the bundle was built with no CUDA Toolkit")
    library = tmp_path_factory.mktemp("peers") / "nvidia_on_cpu.so"
    flags = ["-std=c++17", "-O2", "-shared", "-fPIC", "-I", ROOT / "src", "-isystem", CUDA / "include"]
    subprocess.run(["c++", *flags, ROOT / "test/bundle/nvidia_on_cpu.cpp", "-o", library], check=True)
    return {"LD_PRELOAD": str(library), "SPILLWAY_CUDA": "interpreter"}


def tiny_patterns(*names):
    Path("tiny").mkdir()
    for seed, name in enumerate(names):
        np.save(f"tiny/{name}.npy", np.random.default_rng(seed).random((7, 5)) < 0.4)
    return ["--patterns", "tiny"]


def problems_in(report):
    return {check["name"]: check["problem"] for check in report["checks"] if check["problem"]}


def times_of(result):
    return {time["name"]: time for time in result["times"]}


def test_it_needs_nothing_of_the_checkout(bundle):
    programs = [*(bundle.folder / "bin").iterdir(), *(bundle.folder / "lib").glob("libspillway*")]
    environment = {**os.environ, "LD_LIBRARY_PATH": str(bundle.folder / "lib")}
    needed = subprocess.run(["ldd", *programs], capture_output=True, text=True, env=environment, check=True).stdout
    assert not [word for word in ["libHalide", "not found", str(ROOT)] if word in needed]


def test_a_missing_driver_is_one_line(bundle):
    # The loader stops at the first file of a name, so an empty one hides the driver.
    for name in ["libcuda.so", "libcuda.so.1"]:
        Path(name).touch()
    assert bundle.fail(LD_LIBRARY_PATH=".") == "run: there is no GPU to run on: this machine has no CUDA driver"


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("notes.txt", "", "it has no .smtx, .mtx"),
        ("cut.smtx", "2, 2, 3\n0 1", "cut.smtx"),
        ("empty.smtx", "2, 2, 0\n0 0 0\n\n", "empty.smtx: it has no entries"),
    ],
)
def test_bad_patterns_are_refused(bundle, name, contents, message):
    def build():
        command = [ROOT / "scripts/gpu-bundle.sh", "bad"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 1
        return result.stderr

    assert "bad: can't read that as a folder" in bundle.fail("--patterns", "bad")
    assert "bad: that is not a folder" in build()
    Path("bad").mkdir()
    Path("bad", name).write_text(contents)
    assert message in bundle.fail("--patterns", "bad")
    assert message in build()
    assert (ROOT / "build/gpu-bundle/run").exists()


def test_patterns_too_large_for_the_bundle_are_refused(tmp_path):
    np.save(tmp_path / "large.npy", np.eye(4100, dtype=np.float32))
    result = subprocess.run([ROOT / "scripts/gpu-bundle.sh", tmp_path], capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "would pass 64 MiB" in result.stderr


@pytest.mark.parametrize("api", ["opencl", "cuda"])
def test_the_checks_pass(bundle, api):
    # The interpreter would take hours over the large grid.
    report = bundle.run(api, "--checks-only", *(["--small-checks"] if api == "cuda" else []))
    names = {check["name"] for check in report["checks"]}
    assert {f"{step}, automatic" for step in [*STEPS, "frozen"]} | {
        f"{name}, pool, 3 slots" for name in RAGGED
    } <= names
    assert any(name.endswith("large shared") for name in names) == (api == "cuda")
    assert ("LargeGrid, pool" in names) == (api == "opencl")
    assert not report["layer"]


def test_a_pipeline_that_is_wrong_or_crashes_costs_only_itself(bundle):
    def spoil(cases):
        right = next(case for case in cases if case["expected"]["file"] and case["call"]["inputs"])
        right = {**right, "role": next(case["role"] for case in cases if case["variant"] == "compute_root")}
        wrong = {**right, "expected": {**right["expected"], "file": "", "limit": 9}}
        # It then calls the loader's _dl_argv, which is data.
        crashing = {**right, "call": {**right["call"], "function": "_dl"}}
        return [wrong, right, crashing, right]

    bundle.edit_cases("opencl", spoil)
    wrong, first, crashed, second = bundle.run("opencl", "--only", "pipelines", status=1)["schedules"]
    assert "values are wrong" in wrong["problem"]
    assert crashed["problem"].startswith("crashed: Segmentation fault")
    assert first["seconds"] > 0
    assert second["seconds"] > 0


def test_the_tiers_and_the_ragged_pipelines_are_timed(bundle):
    def shrink(cases):
        for case in cases:
            case["expected"]["sizes"][1:] = [min(size, 4) for size in case["expected"]["sizes"][1:]]
        return [case for case in cases if case["pipeline"] in RAGGED or case["pipeline"].endswith("KB)")]

    bundle.edit_cases("opencl", shrink)
    report = bundle.run("opencl", "--only", "pipelines,tiers")
    assert [row["variant"] for row in report["tiers"] if row["seconds"] > 0] == 2 * ["shared", "pool"]
    timed = {(row["pipeline"], row["variant"]) for row in report["schedules"] if row["seconds"] > 0}
    assert {(name, variant) for name in RAGGED for variant in ["Heap", "pool", "automatic spill"]} <= timed


def test_the_large_tier_takes_no_pool(bundle):
    def shrink(cases):
        tiers = [case for case in cases if case["pipeline"].startswith("chain in tiles")]
        for case in tiers:
            case["expected"]["sizes"] = [96, 96]
        return tiers

    bundle.edit_cases("cuda", shrink)
    rows = [row for row in bundle.run("cuda", "--only", "tiers")["tiers"] if row["variant"] != "no store_in"]
    assert [row["variant"] for row in rows] == ["shared", "pool"] + 2 * ["large shared", "pool"]
    assert all(row["seconds"] > 0 and (row["scratch_bytes"] > 0) == (row["variant"] == "pool") for row in rows)


def test_the_layer_is_timed_in_every_shape_on_the_bundled_pattern(bundle):
    report = bundle.run("opencl", "--only", "shapes,forced,layer")
    assert list(report["layer"]) == STEPS
    for step, results in report["layer"].items():
        shapes = [(result["type"], result["batch"], result["layout"]) for result in results]
        assert sorted(shapes) == sorted((*shape, way) for shape in SHAPES for way in ["batch-major", "feature-major"])
        assert shapes[0] == ("float32", 256, "batch-major")
        assert {(result["pattern"], result["pass"], result["nonzeros"]) for result in results} == {("own", step, 4)}
        planned, *forced = results[0]["times"]
        assert planned["name"] == "Spillway"
        assert step == "backward" or f"Spillway: {planned['way']}" in [time["name"] for time in forced]
    ElementTree.parse("spillway-gpu/gradW/sparse.svg")


def test_the_peers_agree_with_the_cpu_in_every_shape(bundle, peers_on_cpu):
    # The layer runs on PoCL here, since the interpreter would take minutes over these shapes.
    flags = ["--peers", "--only", "layer,dense,shapes,more-shapes", *tiny_patterns(ODD_NAME)]
    report = bundle.run("opencl", *flags, **peers_on_cpu)
    for step, results in report["layer"].items():
        assert len(results) == 2 * len(SHAPES)
        for result in results:
            times = times_of(result)
            dense = ["dense", "TF32", "bfloat16"] if result["type"] == "float32" else [result["type"]]
            assert {name for name in times if "cuBLAS" in name} == {f"cuBLAS {name}" for name in dense}
            assert result["pattern"] == ODD_NAME
            if result["type"] == "bfloat16" and step in ["gradW", "backward"]:
                assert "cuSPARSE" not in times
            else:
                assert times["cuSPARSE"]["seconds"] <= times["cuSPARSE, same layout"]["seconds"]
                assert times["cuSPARSE, same layout"]["way"].endswith(result["layout"])

    first = {step: times_of(results[0]) for step, results in report["layer"].items()}
    both = sum(first[step]["cuSPARSE, same layout"]["seconds"] for step in ["gradA", "gradW"])
    assert first["backward"]["cuSPARSE, same layout"]["seconds"] == pytest.approx(both)


@pytest.mark.parametrize(("fault", "problem"), [("crash", "Aborted"), ("wrong", "in gradW, cuSPARSE (SDDMM) is wrong")])
def test_a_failing_peer_costs_only_its_own_times(bundle, peers_on_cpu, fault, problem):
    report = bundle.run("cuda", "--only", "layer", *tiny_patterns(*"abc"), status=1, PEER_FAULT=fault, **peers_on_cpu)
    problems = problems_in(report)
    assert len(problems) == 3
    assert all(name.startswith("cuSPARSE, float32") and problem in found for name, found in problems.items())
    for step, results in report["layer"].items():
        names = ["Spillway"] + (["cuSPARSE", "cuSPARSE, same layout"] if step in ["forward", "gradA"] else [])
        assert [list(times_of(result)) for result in results] == 3 * [names]


@pytest.mark.parametrize("fault", ["idle", "failed"])
def test_one_bad_algorithm_is_reported(bundle, peers_on_cpu, fault):
    report = bundle.run("cuda", "--only", "layer", *tiny_patterns("a"), status=1, PEER_FAULT=fault, **peers_on_cpu)
    [problem] = problems_in(report).values()
    assert problem.count("SpMM CSR ALG2") == 4
    # One that does nothing is the fastest, and leaves the right ones their time.
    assert ("cuSPARSE" in times_of(report["layer"]["forward"][0])) == (fault == "idle")


def test_a_stage_brings_the_one_that_it_compares_with(bundle, peers_on_cpu):
    report = bundle.run("cuda", "--only", "dense", *tiny_patterns("a"), **peers_on_cpu)
    assert {"Spillway", "cuBLAS TF32"} <= set(times_of(report["layer"]["forward"][0]))


def test_a_hang_is_cut_short_and_the_time_limit_holds(bundle, peers_on_cpu):
    # The first of the two hangs is given 30 seconds, and the second what is left.
    command = bundle.command("cuda", "--only", "layer", *tiny_patterns("a", "b"))
    command[command.index("3600")] = "58"
    environment = {**os.environ, "PEER_FAULT": "hang", **peers_on_cpu}
    assert subprocess.run(command, env=environment, timeout=63, check=False).returncode == 1
    report = json.loads(Path("spillway-gpu/report.json").read_text())
    assert list(problems_in(report).values()) == ["ran out of time"]
    assert report["not_run"] == {"layer": ["cuSPARSE, float32, both layouts, batch 256, b"]}


def test_a_missing_peer_is_one_failure(bundle):
    (bundle.folder / "lib/libpeer_cuSPARSE.so").unlink(missing_ok=True)
    report = bundle.run("cuda", "--only", "layer", status=1)
    assert list(problems_in(report)) == ["loading cuSPARSE"]
    assert list(report["layer"]) == STEPS


def test_a_sanitizers_verdict_counts(bundle):
    # It finds fault with the first check after the one that opens the device, and only as that ends.
    sanitizer = Path("sanitizer").resolve()
    sanitizer.write_text("""#!/bin/sh
shift 4
"$@"
case $3 in 1) echo "========= ERROR SUMMARY: 1 error" && exit 1 ;; esac
""")
    sanitizer.chmod(0o755)
    bundle.edit_cases("cuda", lambda cases: cases[:1])
    report = bundle.run("cuda", "--only", "sanitizer", status=1, SPILLWAY_SANITIZER=str(sanitizer))
    assert list(problems_in(report).values()) == ["========= ERROR SUMMARY: 1 error"]
    assert report["sanitized_checks"] == len(report["checks"]) > 1


@pytest.mark.parametrize("stage", ["sanitizer", "language-model"])
def test_a_program_that_does_not_work_here_is_no_failure(bundle, stage):
    report = bundle.run("cuda", "--only", stage, SPILLWAY_SANITIZER="false", SPILLWAY_PYTHON="false")
    assert report["sanitized_checks"] == 0
    assert report["not_run"] == {stage: ["all, since it does not work here: exited early, with status 1"]}


def test_the_language_model_runs_on_the_bundles_own_package(bundle):
    # PyTorch needs a real GPU, so this Python rehearses it on the CPU, at a small size.
    python = Path("python").resolve()
    python.write_text(f"""#!/bin/sh
[ "$1" != -c ] || exit 0
case $5 in layer) size="512 256 --tokens 1 40" ;; *) size="--width 256 --blocks 2" ;; esac
PYTHONPATH= exec {sys.executable} "$1" "$2" "$3" "$4" --device cpu --turns 1 "$5" $size
""")
    python.chmod(0o755)
    rows = bundle.run("cuda", "--only", "language-model", SPILLWAY_PYTHON=str(python))["language_model"]
    layer = [("512x256", sparsity, tokens) for sparsity in [0.5, 0.7, 0.9] for tokens in [1, 40]]
    decoding = [("decoding", sparsity, 1) for sparsity in [0.5, 0.7, 0.9]]
    assert [(row["name"], row["sparsity"], row["tokens"]) for row in rows] == 2 * layer + decoding
    assert all(row["dense_seconds"] > 0 and row["sparse_seconds"] > 0 for row in rows)
    assert "decoding" in Path("spillway-gpu/report.txt").read_text()


def test_an_interruption_leaves_a_report_and_no_scratch(bundle):
    Path("scratch").mkdir()
    environment = {**os.environ, "TMPDIR": "scratch"}
    with subprocess.Popen(bundle.command("opencl"), stderr=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stderr.readline().startswith("Spillway, float32, batch-major, batch 256")
        process.terminate()
        process.communicate()
    assert process.returncode == 128 + signal.SIGTERM
    report = json.loads(Path("spillway-gpu/report.json").read_text())
    assert report["layer"]["forward"]
    assert report["not_run"]["pipelines"]
    assert not list(Path("scratch").iterdir())
