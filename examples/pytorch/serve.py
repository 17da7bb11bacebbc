"""Plots a frozen layer's speed and bytes against its sparsity, beside PyTorch's dense float32, bfloat16 and int8."""

import argparse
import copy
import json
import math
import sys
from functools import partial
from pathlib import Path

import spillway.torch as st
import torch
from matplotlib.figure import Figure
from measure import cold_seconds, heap_bytes, in_int8, processor
from torch import nn

TYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "int8": torch.int8}


class Contender:
    """A layer with the type of its inputs, and its figures."""

    def __init__(self, name: str, sparsity: float | None, model: nn.Module, dtype: torch.dtype) -> None:
        self.name, self.sparsity, self.model, self.dtype = name, sparsity, model, dtype
        self.milliseconds: dict[int, float] = {}
        self.megabytes = math.nan

    def check(self, weight: torch.Tensor) -> None:
        x = torch.randn(5, weight.shape[1]).to(self.dtype)
        expected = x.float() @ weight.float().T
        if not (self.model(x) - expected).abs().max() <= 0.02 * expected.abs().max():
            sys.exit(f"serve.py: {self.name} is wrong")

    def weigh(self) -> None:
        """What is freed with the layer, which is then gone."""
        before = heap_bytes()
        del self.model
        self.megabytes = (before - heap_bytes()) / 1e6


def contenders(dense: nn.Module, sparsities: list[float], types: list[str]) -> list[Contender]:
    found = [
        Contender("dense float32", None, copy.deepcopy(dense), torch.float32),
        Contender("dense bfloat16", None, copy.deepcopy(dense).bfloat16(), torch.bfloat16),
        Contender("dense int8", None, in_int8(dense), torch.float32),
    ]
    for sparsity in sparsities:
        pruned = copy.deepcopy(dense)
        st.sparsify(pruned, sparsity, force=True)
        for name in types:
            dtype = torch.float32 if name == "float32" else torch.bfloat16
            frozen = st.freeze(copy.deepcopy(pruned).to(dtype), TYPES[name])
            found.append(Contender(f"sparse {name}", sparsity, frozen, dtype))
            found[-1].check(pruned.get_submodule("0").weight.detach())  # type: ignore[operator]
    return found


def time_in_turns(found: list[Contender], features: int, tokens: int, turns: int) -> None:
    x = torch.randn(tokens, features)
    for each, seconds in zip(
        found, cold_seconds([partial(each.model, x.to(each.dtype)) for each in found], x.device, turns)
    ):
        each.milliseconds[tokens] = 1000 * seconds


def plot(found: list[Contender], tokens: list[int], title: str, path: Path) -> None:
    figure = Figure(figsize=(3.4 * (len(tokens) + 1), 4), layout="constrained")
    for axes, count in zip(figure.subplots(1, len(tokens) + 1), [None, *tokens]):
        for name in dict.fromkeys(each.name for each in found):
            series = [each for each in found if each.name == name]
            ys = [each.megabytes if count is None else each.milliseconds[count] for each in series]
            color = f"C{list(TYPES).index(name.split()[1])}"
            if series[0].sparsity is None:
                axes.axhline(ys[0], color=color, linestyle="--", label=name)
            else:
                axes.plot([100 * (each.sparsity or 0) for each in series], ys, color=color, marker="o", label=name)
        axes.set(xlabel="sparsity (%)", yscale="log", title="MB" if count is None else f"ms at batch {count}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.suptitle(title, parse_math=False)
    figure.savefig(path)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=2, default=[11008, 4096], metavar=("OUT", "IN"))
    parser.add_argument("--sparsities", type=float, nargs="+", default=[0.4, 0.5, 0.7, 0.8, 0.9])
    parser.add_argument("--types", nargs="+", choices=TYPES, default=["bfloat16", "int8"], help="of the sparse weights")
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 4, 16, 128])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--turns", type=int, default=7, help="how often each is timed")
    parser.add_argument("--output", type=Path, default=Path("spillway-bench"), help="a folder")
    arguments = parser.parse_args()
    if min(*arguments.shape, *arguments.tokens, arguments.threads, arguments.turns) < 1:
        parser.error("the shape, tokens, threads and turns must each be at least 1")
    if not all(0 <= each < 1 for each in arguments.sparsities):
        parser.error("each sparsity must be from 0 up to 1")
    arguments.tokens = list(dict.fromkeys(arguments.tokens))
    return arguments


@torch.no_grad()
def main() -> None:
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    rows, columns = arguments.shape
    title = f"{rows}x{columns}. Threads: {arguments.threads}. Processor: {processor()}"
    print(title, flush=True)
    found = contenders(nn.Sequential(nn.Linear(columns, rows, bias=False)), arguments.sparsities, arguments.types)
    for tokens in arguments.tokens:
        print(f"Timing a batch of {tokens}", file=sys.stderr, flush=True)
        time_in_turns(found, columns, tokens, arguments.turns)
    print(f"\n{'':22}{'MB':>8}" + "".join(f"{f'ms at {tokens}':>12}" for tokens in arguments.tokens))
    for each in found:
        each.weigh()
        name = each.name if each.sparsity is None else f"{each.name}, {each.sparsity:.0%}"
        print(f"{name:22}{each.megabytes:8.1f}" + "".join(f"{taken:12.2f}" for taken in each.milliseconds.values()))
    fields = "name", "sparsity", "megabytes", "milliseconds"
    results = [{field: getattr(each, field) for field in fields} for each in found]
    (arguments.output / "serve.json").write_text(json.dumps({"title": title, "rows": results}, indent=1))
    plot(found, arguments.tokens, title, arguments.output / "serve.svg")
    print(f"\nWrote serve.json and serve.svg to {arguments.output}")


if __name__ == "__main__":
    main()
