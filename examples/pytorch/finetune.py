"""Fine-tunes a text classifier dense, and then sparse, and compares them: torchrun --nproc-per-node 2 finetune.py"""

import argparse
import importlib
import inspect
import os
import random
import time
from pathlib import Path

import spillway.torch as st
import torch
import torch.distributed as dist
import transformers
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

MODULES = ["argparse", "datetime", "decimal", "doctest", "ipaddress", "logging", "mailbox", "threading", "typing"]


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def docstrings() -> list[tuple[str, str]]:
    """A task that needs no download: which module of Python's library is a paragraph from?"""
    found = {}
    for name in MODULES:
        members = [
            each
            for each in vars(importlib.import_module(name)).values()
            if inspect.isroutine(each) or inspect.isclass(each)
        ]
        members = [each for each in members if getattr(each, "__module__", "") == name]
        members += [
            each for kind in members if inspect.isclass(kind) for each in vars(kind).values() if inspect.isroutine(each)
        ]
        for paragraph in "\n\n".join(inspect.getdoc(member) or "" for member in members).split("\n\n"):
            if len(paragraph.split()) >= 6:
                found[" ".join(paragraph.split())] = name
    return sorted((label, text) for text, label in found.items())


class Task:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        examples = docstrings()
        if arguments.data:
            examples = [line.partition("\t")[::2] for line in arguments.data.read_text().splitlines() if line]
        random.Random(0).shuffle(examples)
        self.classes = sorted({label for label, _ in examples})
        tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
        texts = [text for _, text in examples]
        self.columns = dict(
            tokenizer(texts, padding=True, truncation=True, max_length=arguments.tokens, return_tensors="pt")
        )
        self.columns["labels"] = torch.tensor([self.classes.index(label) for label, _ in examples])
        self.held_out, self.training = torch.arange(len(examples)).tensor_split([len(examples) // 5])

    def batch(self, rows: Tensor) -> dict[str, Tensor]:
        return {name: column[rows] for name, column in self.columns.items()}

    def train(self, method: str) -> nn.Module:
        arguments, steps = self.arguments, self.arguments.steps
        torch.manual_seed(0)
        classifier = transformers.AutoModelForSequenceClassification
        model = DistributedDataParallel(
            classifier.from_pretrained(arguments.model, num_labels=len(self.classes)).train()
        )
        optimizer = torch.optim.AdamW(model.parameters(), arguments.rate, fused=True)
        every, end = max(steps // 20, 1), max(steps * 2 // 3, 1)
        schedule: st.GMP | st.RigL | None = None
        if method == "GMP":
            schedule = st.GMP(model, optimizer, arguments.sparsity, end=end, every=every)
        elif method == "RigL":
            schedule = st.RigL(model, optimizer, arguments.sparsity, end=end, every=every)

        order, start = torch.Generator().manual_seed(0), time.perf_counter()
        for step in range(1, steps + 1):
            rows = self.training[torch.randperm(len(self.training), generator=order)[: arguments.batch]]
            loss = model(**self.batch(rows[dist.get_rank() :: dist.get_world_size()])).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if schedule:
                schedule.step()
            if step % every == 0:
                say(f"{method}: step {step} of {steps}, loss {loss.item():.3f}, {time.perf_counter() - start:.0f} s")
        trained: nn.Module = model.module
        return trained

    @torch.inference_mode()
    def accuracy(self, model: nn.Module) -> float:
        guesses = torch.cat([model.eval()(**self.batch(rows)).logits.argmax(1) for rows in self.held_out.split(64)])
        return float((guesses == self.columns["labels"][self.held_out]).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--data", type=Path, help="lines of a label, a tab and a text; by default, Python's docstrings")
    parser.add_argument("--method", choices=["GMP", "RigL"], default="GMP")
    parser.add_argument("--sparsity", type=float, default=0.9)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch", type=int, default=32, help="over all ranks")
    parser.add_argument("--tokens", type=int, default=24)
    parser.add_argument("--rate", type=float, default=2e-4)
    arguments = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start it with torchrun")
    transformers.logging.set_verbosity_error()
    dist.init_process_group("gloo")

    task = Task(arguments)
    model = task.train("dense")
    results = {"dense": task.accuracy(model)}
    st.sparsify(model, arguments.sparsity)
    results[f"then pruned to {arguments.sparsity:.0%}, with no training"] = task.accuracy(model)
    results[f"{arguments.method} to {arguments.sparsity:.0%}"] = task.accuracy(st.freeze(task.train(arguments.method)))
    say(f"\nAccuracy on {len(task.held_out)} held-out texts of {len(task.classes)} classes:")
    for name, accuracy in results.items():
        say(f"  {accuracy:6.1%}  {name}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
