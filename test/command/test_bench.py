"""The benchmarks' reports. No test here judges a time."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest


def test_sparse_reports_each_pass_of_each_file(spillway, random):
    names = ['<a & "b">', "é"]
    for name in names:
        np.save(name, random.random((40, 30)) < 0.2)
    flags = ["--batch", "9", "--threads", "1", "--dtype", "bfloat16", "--layout", "batch-major", "--output", "new/out"]
    table = spillway.run("bench", "sparse", *(name + ".npy" for name in names), *flags)

    results = json.loads(Path("new/out/sparse.json").read_text())["results"]
    assert [(each["pattern"], each["pass"]) for each in results] == [
        (name, each) for name in names for each in ["forward", "gradA", "gradW"]
    ]
    for result in results:
        assert (result["batch"], result["type"], result["layout"]) == (9, "bfloat16", "batch-major")
        assert result["nonzeros"] == np.load(result["pattern"] + ".npy").sum()
        [time] = result["times"]
        assert time["gflops"] * time["seconds"] == pytest.approx(2e-9 * result["nonzeros"] * 9)
    assert Path("new/out/sparse.txt").read_text() in table
    words = list(ElementTree.parse("new/out/sparse.svg").getroot().itertext())
    assert {"gradW, batch 9, 1 thread", "sparsity (%)", "Spillway"} <= set(words)


@pytest.mark.parametrize("shape", [(5, 7), (0, 3)])
def test_sparse_takes_a_pattern_with_no_entries(spillway, shape):
    np.save("w.npy", np.zeros(shape))
    spillway.run("bench", "sparse", "w.npy")
    assert "nan" not in Path("spillway-bench/sparse.svg").read_text()


def test_sparse_refuses_bad_arguments_before_it_works(spillway):
    np.save("w.npy", np.eye(3))
    assert "missing.mtx" in spillway.fail("bench", "sparse", "w.npy", "missing.mtx")
    assert "w.npy/out: can't write there" in spillway.fail("bench", "sparse", "w.npy", "--output", "w.npy/out")
    assert "--batch" in spillway.fail("bench", "sparse", "--batch", "0")


def test_schedules_reports_each_variant(spillway):
    table = spillway.run("bench", "schedules", "grad_w", "--device", "cpu")
    rows = json.loads(Path("spillway-bench/schedules.json").read_text())["rows"]
    assert [(row["pipeline"], row["variant"], row["problem"]) for row in rows] == [
        ("grad_w", variant, "") for variant in ["compute_root", "Heap", "pool", "no store_in"]
    ]
    assert "the pool over Heap" in table
    assert "scratch bytes" in ElementTree.parse("spillway-bench/schedules.svg").getroot().itertext()
    assert "two_layers" in spillway.fail("bench", "schedules", "nothing")


def child_of(parent):
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(stat.read_text(errors="replace").rpartition(")")[2].split()[1]) == parent:
                return int(stat.parent.name)
        except OSError:
            continue  # it has ended
    return None


def last_descendant(parent):
    child = child_of(parent)
    return parent if child is None else last_descendant(child)


def test_schedules_goes_on_after_a_crash(spillway):
    # The command names a variant before it compiles it, which leaves time to strike.
    blows = {"grad_w, compute_root": signal.SIGABRT, "grad_w, Heap": signal.SIGSEGV}
    command = [spillway.program, "bench", "schedules", "grad_w", "forward", "--device", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            if line.strip() in blows:
                os.kill(last_descendant(process.pid), blows[line.strip()])
        table = process.stdout.read()
    assert process.returncode == 0

    rows = json.loads(Path("spillway-bench/schedules.json").read_text())["rows"]
    assert [row["pipeline"] for row in rows] == 4 * ["grad_w"] + 4 * ["forward"]
    assert [row["problem"] for row in rows] == ["crashed: Aborted", "crashed: Segmentation fault"] + 6 * [""]
    assert all(row["seconds"] > 0 for row in rows[2:])
    assert "crashed: Aborted" in table


def test_sparse_keeps_the_other_files_results_after_a_crash(spillway, random):
    np.save("first.npy", np.eye(3))
    np.save("third.npy", np.eye(3))
    np.save("second.npy", random.random((2000, 2000)) < 0.2)
    command = [spillway.program, "bench", "sparse", "first.npy", "second.npy", "third.npy"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().endswith("first\n")
        while (case := child_of(process.pid)) is None:
            assert process.poll() is None
        os.kill(case, signal.SIGSEGV)
        errors = process.communicate()[1]
    assert process.returncode == 1
    assert errors.endswith("second: crashed: Segmentation fault\n")
    results = json.loads(Path("spillway-bench/sparse.json").read_text())["results"]
    assert [each["pattern"] for each in results] == 3 * ["first"] + 3 * ["third"]


def test_sparse_tells_apart_files_of_one_name(spillway):
    for folder, w in {"a": np.eye(8), "b": np.ones((1, 8))}.items():
        Path(folder).mkdir()
        np.save(f"{folder}/w.npy", w)
    spillway.run("bench", "sparse", "a/w.npy", "b/w.npy")
    results = json.loads(Path("spillway-bench/sparse.json").read_text())["results"]
    assert [(each["pattern"], each["rows"]) for each in results] == 3 * [("a/w.npy", 8)] + 3 * [("b/w.npy", 1)]


def test_sparse_measures_memory(spillway, random):
    np.save("w.npy", random.random((400, 300)) < 0.2)
    assert spillway.run("bench", "sparse", "--memory", "w.npy").startswith("Bytes for each entry")
    report = json.loads(Path("spillway-bench/memory.json").read_text())
    [layer] = report["layers"]
    assert 4 < layer["frozen_bytes"] < layer["training_bytes"]
    assert [each["peak_bytes"] > 0 for each in report["commands"]] == [True, True]
    assert sorted(path.name for path in Path("spillway-bench").iterdir()) == ["memory.json", "memory.txt"]


def test_ctrl_c_leaves_none_of_the_memory_benchmarks_files(spillway):
    np.save("w.npy", np.eye(3))
    command = [spillway.program, "bench", "sparse", "--memory", "w.npy"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        while not list(Path().glob("spillway-bench/*/w.npz")):
            assert process.poll() is None
            time.sleep(0.001)
        os.killpg(process.pid, signal.SIGINT)
        process.communicate()
    assert not list(Path("spillway-bench").iterdir())
