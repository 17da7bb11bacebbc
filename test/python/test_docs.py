import re
from pathlib import Path

from architectures import publish

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def run_examples(page, count):
    examples = re.findall(r"(?s)```python\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text())
    assert len(examples) == count
    for example in examples:
        exec(example, {})  # noqa: S102


def test_the_examples_of_numpy_and_halide_run():
    run_examples("python.md", 2)


def test_the_examples_of_pytorch_run(tmp_path, monkeypatch):
    # The real model would take a minute. A folder of its name is found before the hub is asked.
    (tmp_path / "calibration.txt").write_text(publish("llama", tmp_path / MODEL))
    monkeypatch.chdir(tmp_path)
    run_examples("../README.md", 1)
    run_examples("pytorch.md", 2)
    run_examples("pytorch-training.md", 1)
    assert (tmp_path / "smaller/spillway.safetensors").stat().st_size < (
        tmp_path / MODEL / "model.safetensors"
    ).stat().st_size
