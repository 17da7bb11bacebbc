"""Prunes a pretrained model, checks it against the masked dense one, and times it beside the dense ones."""

import argparse
import copy
import ctypes
import gc
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import spillway.torch as st
import torch
import transformers
from torch import Tensor, nn

Work = Callable[[], object]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def heap_bytes() -> int:
    """Counts packed copies too, which are not tensors."""

    class Heap(ctypes.Structure):
        _fields_ = [("counts", ctypes.c_size_t * 10)]

    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Heap
    gc.collect()
    counts = mallinfo2().counts
    return int(counts[4] + counts[7])


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if "model name" in line), "")


def milliseconds(contenders: dict[str, Work], turns: int) -> dict[str, float]:
    """They take turns, so that a slow spell of the machine's falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + turns):
        for name, work in contenders.items():
            start = time.perf_counter()
            work()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def print_row(title: str, figures: dict[str, float], names: list[str]) -> None:
    cells = [
        f"{figures[name]:.1f} ({figures['float32'] / figures[name]:.2f}x)" if name in figures else "" for name in names
    ]
    print(f"{title:32}" + "".join(f"{cell:>18}" for cell in cells), flush=True)


def print_inference(models: dict[str, nn.Module], tokens: Tensor, turns: int) -> None:
    runs: dict[str, Work] = {name: partial(model, tokens) for name, model in models.items()}
    print_row(f"inference, {len(tokens)}x{tokens.shape[1]} tokens (ms)", milliseconds(runs, turns), list(models))


def in_linear_layers(pruned: nn.Module) -> nn.Module:
    """GPT-2's own Conv1D can't be quantized, and in bfloat16 it takes minutes on a processor without that type."""
    model = copy.deepcopy(pruned)
    for name, layer in list(model.named_modules()):
        if isinstance(layer, st.SparseLinear):
            model.set_submodule(name, layer.to_dense())
    return model


def in_int8(model: nn.Module) -> nn.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        quantized: nn.Module = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
    return quantized


def step_of_adamw(model: nn.Module, tokens: Tensor) -> Work:
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)

    def step() -> None:
        model(tokens).last_hidden_state.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def megabytes_of_layers(model: nn.Module, names: list[str]) -> float:
    """What is freed with them. It spoils the model."""
    before = heap_bytes()
    for name in names:
        model.set_submodule(name, nn.Identity())
    return (before - heap_bytes()) / 1e6


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="distilbert/distilbert-base-uncased", help="a name or a folder")
    parser.add_argument("--sparsity", type=float, default=0.9)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--turns", type=int, default=5, help="how often each is timed")
    parser.add_argument("--train", action="store_true", help="also time a step of AdamW")
    parser.add_argument("--one-token", action="store_true", help="also time that")
    parser.add_argument("--check-only", action="store_true")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(arguments.threads)
    transformers.logging.set_verbosity_error()
    say(f"Loading {arguments.model}")
    try:
        pruned = transformers.AutoModel.from_pretrained(arguments.model, dtype=torch.float32).eval()
        say(f"Pruning it to {arguments.sparsity:.0%}")
        report = st.sparsify(pruned, arguments.sparsity)
    except (OSError, ValueError) as error:
        sys.exit(f"prune.py: {error}")
    print(report)
    dense, frozen = st.densify(copy.deepcopy(pruned)), st.freeze(copy.deepcopy(pruned))

    tokens = torch.randint(pruned.config.vocab_size, (8, 128), generator=torch.Generator().manual_seed(0))
    with torch.inference_mode():
        found, expected = (model(tokens[:1]).last_hidden_state for model in (frozen, dense))
    difference = float((found - expected).abs().max() / expected.abs().max())
    print(f"\nIt differs from the masked dense model by {difference:.1e} of the largest output.")
    if not difference < 1e-3:
        sys.exit("prune.py: that is too much")
    if arguments.check_only:
        return

    linear = in_linear_layers(pruned)
    int8 = in_int8(linear)  # a copy, made before bfloat16() converts in place
    models = {"float32": dense, "bfloat16": linear.bfloat16(), "int8": int8, "sparse": frozen}
    print(f"Threads: {arguments.threads}. Processor: {processor()}\n")
    print(f"{'':32}" + "".join(f"{name:>18}" for name in models), flush=True)
    with torch.inference_mode():
        for batch in 1, 8:
            print_inference(models, tokens[:batch], arguments.turns)
        if arguments.one_token:
            print_inference(models, tokens[:1, :1], 10 * arguments.turns)
    if arguments.train:
        steps = {"float32": step_of_adamw(copy.deepcopy(dense), tokens), "sparse": step_of_adamw(pruned, tokens)}
        print_row("a step of AdamW, 8x128 (ms)", milliseconds(steps, arguments.turns), list(models))
    names = [name for name, layer in frozen.named_modules() if isinstance(layer, st.SparseLinear)]
    if names:
        sizes = {name: megabytes_of_layers(model, names) for name, model in models.items()}
        print_row("the pruned layers (MB)", sizes, list(models))
    print("\nPruning this much with no training ruins a model's answers. finetune.py trains as it prunes.")


if __name__ == "__main__":
    main()
