"""Times frozen bfloat16 layers of a language model's size, and a small Llama's decoding, beside PyTorch's dense ones.

Weights are random, and pruned by magnitude. The GPU bundle runs this, and `--device cpu` rehearses it.
"""

import argparse
import copy
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import spillway.torch as st
import torch
from measure import Work, cold_seconds, milliseconds
from torch import Tensor, nn
from torch.nn import functional

# A name, a sparsity, a count of tokens, and the dense and the sparse seconds.
Row = tuple[str, float, int, float, float]

HEAD_WIDTH = 64
PAST_TOKENS = 256


class Block(nn.Module):
    """One of Llama's, which takes the token that follows those in its cache."""

    def __init__(self, width: int) -> None:
        super().__init__()
        inner = width * 11 // 4
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.gate, self.up = (nn.Linear(width, inner, bias=False) for _ in range(2))
        self.down = nn.Linear(inner, width, bias=False)
        self.first_norm, self.second_norm = nn.RMSNorm(width), nn.RMSNorm(width)
        angles = PAST_TOKENS * 1e4 ** -torch.linspace(0, 1, HEAD_WIDTH // 2 + 1)[:-1].repeat(2)
        self.rotation = nn.Buffer(torch.stack([angles.cos(), angles.sin()]))
        self.cache = nn.Buffer(torch.randn(2, 1, width // HEAD_WIDTH, PAST_TOKENS + 1, HEAD_WIDTH))

    def rotated(self, heads: Tensor) -> Tensor:
        low, high = heads.chunk(2, -1)
        return heads * self.rotation[0] + torch.cat([-high, low], -1) * self.rotation[1]

    def forward(self, x: Tensor) -> Tensor:
        normed = self.first_norm(x)
        query, key, value = (each(normed).view(1, -1, 1, HEAD_WIDTH) for each in (self.query, self.key, self.value))
        self.cache[:, :, :, -1:] = torch.stack([self.rotated(key), value])
        attended = functional.scaled_dot_product_attention(self.rotated(query), self.cache[0], self.cache[1])
        x = x + self.mix(attended.view_as(x))
        normed = self.second_norm(x)
        result: Tensor = x + self.down(functional.silu(self.gate(normed)) * self.up(normed))
        return result


def twins(model: nn.Module, sparsity: float, exclude: list[str]) -> tuple[nn.Module, nn.Module]:
    """The pruned model, as a dense one and as a frozen sparse one."""
    sparse = copy.deepcopy(model)
    st.sparsify(sparse, sparsity, exclude=exclude, force=True)
    dense = copy.deepcopy(sparse)
    st.densify(dense)
    return dense, st.freeze(sparse)


def check(name: str, expected: Tensor, found: Tensor) -> None:
    if not (found - expected).float().norm() <= 0.03 * expected.float().norm():
        sys.exit(f"{name} is wrong")


def time_layer(arguments: argparse.Namespace) -> Iterator[Row]:
    name = f"{arguments.rows}x{arguments.columns}"
    model = nn.Sequential(nn.Linear(arguments.columns, arguments.rows, bias=False, device=arguments.device)).bfloat16()
    for sparsity in arguments.sparsities:
        both = twins(model, sparsity, [])
        for tokens in arguments.tokens:
            x = torch.randn(tokens, arguments.columns, dtype=torch.bfloat16, device=arguments.device)
            check(f"{name} at {sparsity:.0%} and {tokens} tokens", *(each(x) for each in both))
            dense, sparse = cold_seconds([partial(each, x) for each in both], x.device, arguments.turns)
            yield name, sparsity, tokens, dense, sparse


def as_graph(step: Work) -> tuple[Work, Tensor]:
    """Returns what replays the step, and the tensor that it writes."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()
    assert isinstance(result, Tensor)
    graph.replay()
    return graph.replay, result


def time_decoding(arguments: argparse.Namespace) -> Iterator[Row]:
    width, vocabulary = arguments.width, 16 * arguments.width
    with torch.device(arguments.device):
        blocks = nn.Sequential(*(Block(width) for _ in range(arguments.blocks)))
        head = nn.Linear(width, vocabulary, bias=False)
        model = nn.Sequential(nn.Embedding(vocabulary, width), blocks, nn.RMSNorm(width), head).bfloat16()
        token = torch.tensor([1])

    def waiting(step: Work) -> Work:
        return lambda: (step(), token.item())

    for sparsity in arguments.sparsities:
        both = twins(model, sparsity, ["3"])
        # The model's own result would hide a layer that is wrong, since each adds little to it.
        for name, layer in both[1].named_modules():
            if isinstance(layer, st.SparseLinear):
                x = torch.randn(1, layer.in_features, dtype=torch.bfloat16, device=token.device)
                check(f"{name} at {sparsity:.0%}", both[0].get_submodule(name)(x), layer(x))
        ways = {"decoding": [(partial(each, token), each(token)) for each in both]}
        if token.is_cuda:
            ways["decoding in a CUDA graph"] = [as_graph(partial(each, token)) for each in both]  # type: ignore[misc]
        for name, ((dense, expected), (sparse, found)) in ways.items():
            check(f"{name} at {sparsity:.0%}", expected, found)
            times = milliseconds({"dense": waiting(dense), "sparse": waiting(sparse)}, arguments.turns)
            yield name, sparsity, 1, times["dense"] / 1000, times["sparse"] / 1000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--turns", type=int, default=9, help="how often each is timed")
    parser.add_argument("--json", type=Path, help="a file that gets a line of JSON for each time")
    parts = parser.add_subparsers(required=True)
    layer = parts.add_parser("layer", help="one layer, with its weights in no cache")
    layer.add_argument("rows", type=int)
    layer.add_argument("columns", type=int)
    layer.add_argument("--tokens", type=int, nargs="+", default=[1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096])
    layer.set_defaults(measure=time_layer)
    decode = parts.add_parser("decode", help="one token of a Llama whose head stays dense")
    decode.add_argument("--width", type=int, default=2048, choices=range(256, 8193, 256), metavar="N")
    decode.add_argument("--blocks", type=int, default=8)
    decode.set_defaults(measure=time_decoding)
    for part in layer, decode:
        part.add_argument("--sparsities", type=float, nargs="+", default=[0.5, 0.7, 0.9])
    return parser.parse_args()


@torch.no_grad()
def main() -> None:
    arguments = parse_arguments()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        sys.exit("this PyTorch finds no CUDA device")
    torch.manual_seed(0)
    for name, sparsity, tokens, dense, sparse in arguments.measure(arguments):
        chosen = {
            each.chosen
            for each in st.routes()
            if each.kind.sparsity_percent == round(100 * sparsity) and each.tokens // 2 < tokens <= each.tokens
        }
        row = {
            "name": name,
            "route": " and ".join(sorted(chosen)),
            "sparsity": sparsity,
            "tokens": tokens,
            "dense_seconds": dense,
            "sparse_seconds": sparse,
        }
        print(f"{name}, {sparsity:.0%} sparse, {tokens} tokens: {dense:.3g} s dense, {sparse:.3g} s sparse", flush=True)
        if arguments.json:
            with arguments.json.open("a") as file:
                print(json.dumps(row), file=file)
    print(st.routes(), flush=True)
    if wrong := {kernel for each in st.routes() for kernel in each.dropped}:
        sys.exit(f"these kernels were wrong, and were not used: {', '.join(sorted(wrong))}")


if __name__ == "__main__":
    main()
