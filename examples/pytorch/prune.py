"""Prunes a pretrained model, and gives its quality, speed and size beside dense float32, bfloat16 and int8."""

import argparse
import copy
import sys
import tempfile
from functools import partial
from pathlib import Path

import spillway.torch as st
import torch
import transformers
from measure import Work, heap_bytes, in_int8, milliseconds, processor
from sweep import METHODS, sweep
from tasks import Encoder, Task, task_for
from torch import Tensor, nn

NAMES = ["float32", "bfloat16", "int8", "sparse"]
COMPACT_FILE = "spillway.safetensors"


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_row(title: str, cells: dict[str, str]) -> None:
    print(f"{title:34}" + "".join(f"{cells.get(name, ''):>18}" for name in NAMES), flush=True)


def print_ratios(title: str, figures: dict[str, float]) -> None:
    print_row(title, {name: f"{each:.1f} ({figures['float32'] / each:.2f}x)" for name, each in figures.items()})


def in_linear_layers(dense: nn.Module) -> nn.Module:
    """GPT-2's own Conv1D can't be quantized, and in bfloat16 it takes minutes on a processor without that type."""
    model = copy.deepcopy(dense)
    for name, layer in list(model.named_modules()):
        if isinstance(layer, transformers.Conv1D):
            model.set_submodule(name, st.SparseLinear.from_dense(layer).to_dense())
    return model


def step_of_adamw(model: nn.Module, task: Task, samples: Tensor) -> Work:
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)

    def step() -> None:
        task.run(model, samples).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def megabytes_in_memory(models: dict[str, nn.Module], layers: list[str]) -> tuple[dict[str, float], dict[str, float]]:
    """What is freed with those layers, and with the whole of each model. It empties `models`."""
    of_layers, of_models = {}, {}
    for name in list(models):
        before = heap_bytes()
        for layer in layers:
            models[name].set_submodule(layer, nn.Identity())
        of_layers[name] = (before - heap_bytes()) / 1e6
        del models[name]
        of_models[name] = (before - heap_bytes()) / 1e6
    return of_layers, of_models


def megabytes_on_disk(model: nn.Module) -> float:
    with tempfile.TemporaryFile() as file:
        torch.save(model.state_dict(), file)
        return file.tell() / 1e6


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder")
    parser.add_argument("--sparsity", type=lambda text: text if ":" in text else float(text), default=0.5)
    parser.add_argument("--method", choices=METHODS, default="sparsegpt")
    parser.add_argument("--calibration", type=Path, help="a file of UTF-8 text, or a folder of images")
    parser.add_argument("--samples", type=int, default=16, help="images, or runs of 256 tokens, to calibrate on")
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], help="the sparse model's; bfloat16 if it generates")
    parser.add_argument("--int8", action="store_true", help="round the sparse weights to int8")
    parser.add_argument("--output", type=Path, help="a folder to save the sparse model in")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--turns", type=int, default=5, help="how often each is timed")
    parser.add_argument("--train", action="store_true", help="also time a step of AdamW")
    parser.add_argument("--one-token", action="store_true", help="also time that")
    parser.add_argument("--check-only", action="store_true", help="stop once it has matched its masked dense twin")
    parser.add_argument("--sweep", type=Path, metavar="SVG", help="only plot quality against sparsity and method")
    arguments = parser.parse_args()
    if arguments.sweep and (arguments.sweep.suffix != ".svg" or not arguments.sweep.parent.is_dir()):
        parser.error("--sweep takes the name of an .svg file, in a folder that exists")
    if arguments.output and any(arguments.output.glob("*")) and not (arguments.output / COMPACT_FILE).exists():
        parser.error(f"{arguments.output} must be new, empty, or an earlier output")
    if min(arguments.samples, arguments.threads, arguments.turns) < 1:
        parser.error("the samples, threads and turns must each be at least 1")
    return arguments


@torch.no_grad()
def check(pruned: nn.Module, task: Task) -> None:
    found, expected = (task.run(make(copy.deepcopy(pruned)), task.held_out[:1]) for make in (st.freeze, st.densify))
    difference = float((found - expected).abs().max() / expected.abs().max())
    print(f"\nIt differs from the masked dense model by {difference:.1e} of the largest output.")
    if not difference < 1e-3:
        sys.exit("prune.py: that is too much")


def served(pruned: nn.Module, task: Task, arguments: argparse.Namespace) -> tuple[nn.Module, float]:
    """As a server would have it, from its checkpoint, and that checkpoint's megabytes."""
    dtype = getattr(torch, arguments.dtype or ("bfloat16" if task.measure == "perplexity" else "float32"))
    frozen = st.freeze(copy.deepcopy(pruned).to(dtype), torch.int8 if arguments.int8 else None)
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.output or Path(temporary)
        st.save_pretrained(frozen, folder)
        task.processor.save_pretrained(folder)
        return st.from_pretrained(folder), (folder / COMPACT_FILE).stat().st_size / 1e6


@torch.no_grad()
def print_inference(models: dict[str, nn.Module], task: Task, arguments: argparse.Namespace) -> None:
    print_row(task.measure, {name: f"{task.quality(each, models['float32']):.3f}" for name, each in models.items()})
    works = {name: task.timed(model) for name, model in models.items()}
    for title in works["float32"]:
        print_ratios(f"{title} (ms)", milliseconds({name: works[name][title] for name in models}, arguments.turns))
    if arguments.one_token and isinstance(task, Encoder):
        runs: dict[str, Work] = {name: partial(task.run, model, task.tokens(1, 1)) for name, model in models.items()}
        print_ratios("one token (ms)", milliseconds(runs, 10 * arguments.turns))


def run(arguments: argparse.Namespace) -> None:
    say(f"Loading {arguments.model}")
    task = task_for(arguments.model, arguments.calibration, arguments.samples)
    original = task.model_class.from_pretrained(arguments.model, dtype=torch.float32)
    if arguments.sweep:
        sweep(original, task, arguments.model, arguments.sweep)
        return
    pruned = copy.deepcopy(original)
    calibration = None if arguments.method == "magnitude" else task.calibration
    print(st.sparsify(task.body(pruned), arguments.sparsity, method=arguments.method, calibration=calibration))
    check(pruned, task)
    if arguments.check_only:
        return

    models = {"float32": in_linear_layers(original), "bfloat16": in_linear_layers(original).bfloat16()}
    try:
        task.run(quantized := in_int8(models["float32"]), task.held_out[:1])
        models["int8"] = quantized
        del quantized
    except (AttributeError, TypeError) as error:
        say(f"PyTorch's int8 can't run this model: {error}")
    on_disk = {name: megabytes_on_disk(model) for name, model in models.items()}
    models["sparse"], on_disk["sparse"] = served(pruned, task, arguments)
    nn.ModuleList(models.values()).to(memory_format=torch.channels_last)
    print(f"Threads: {arguments.threads}. Processor: {processor()}\n")
    print_row("", {name: name for name in NAMES})
    print_inference(models, task, arguments)
    if arguments.train:
        samples = task.tokens(8, 128) if isinstance(task, Encoder) else task.held_out
        steps = {name: step_of_adamw(each, task, samples) for name, each in [("float32", original), ("sparse", pruned)]}
        print_ratios("a step of AdamW, batch 8 (ms)", milliseconds(steps, arguments.turns))
    sparse = [name for name, layer in pruned.named_modules() if isinstance(layer, st.SparseLinear)]
    # The dense models have a mixture's experts in stacks.
    of_layers, of_models = megabytes_in_memory(
        models, [name for name in sparse if name in dict(original.named_modules())]
    )
    if of_layers["sparse"] > 0.05:
        print_ratios("the pruned layers (MB)", of_layers)
    print_ratios("the whole model (MB)", of_models)
    print_ratios("its checkpoint (MB)", on_disk)


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(arguments.threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        run(arguments)
    except (OSError, ValueError) as error:
        sys.exit(f"prune.py: {error}")


if __name__ == "__main__":
    main()
