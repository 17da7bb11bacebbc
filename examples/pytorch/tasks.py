"""For each kind of pretrained model: its data, how its quality is told, and what is timed."""

import math
import random
from abc import ABC, abstractmethod
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers
from measure import Work
from torch import Tensor, nn

_TOKENS = 256
_HELD_OUT = 4
_NEW_TOKENS = 32


class Task(ABC):
    """Its samples are shuffled, and those that measure quality are never used for calibration."""

    model_class: Any = transformers.AutoModel
    # Otherwise a head is left dense and is not timed, but is saved.
    uses_head = False
    measure = "cosine with the dense model"
    processor: Any

    def __init__(self, samples: Tensor, count: int, held_out: int) -> None:
        samples = samples[torch.randperm(len(samples), generator=torch.Generator().manual_seed(0))]
        self.held_out, self.calibration = samples[:held_out], samples[held_out : held_out + count].split(1)

    def quality(self, model: nn.Module, dense: nn.Module) -> float:
        found, expected = (self.run(each, self.held_out).float() for each in (model, dense))
        return float(torch.cosine_similarity(found, expected, dim=-1).mean())

    def body(self, model: Any) -> Any:
        return model if self.uses_head else model.base_model

    def run(self, model: Any, samples: Tensor) -> Tensor:
        output: Tensor = self.body(model)(samples.to(model.dtype) if samples.is_floating_point() else samples)[0]
        return output

    @abstractmethod
    def timed(self, model: nn.Module) -> dict[str, Work]: ...


class Encoder(Task):
    def __init__(self, name: str, data: Path | None, count: int) -> None:
        self.processor = transformers.AutoTokenizer.from_pretrained(name)
        # Python's reference repeats some paragraphs, which would then be both seen and held out.
        reference = "\n\n".join(dict.fromkeys("\n\n".join(topics.values()).split("\n\n")))
        try:
            text = reference if data is None else data.read_text("utf-8-sig")
        except UnicodeDecodeError as error:
            raise ValueError(f"{data} is not UTF-8 text: {error}") from None
        positions = getattr(transformers.AutoConfig.from_pretrained(name), "max_position_embeddings", None) or _TOKENS
        length = min(_TOKENS, self.processor.model_max_length, positions)
        # No token has anything like so many characters.
        tokens = self.processor(text[: 1000 * length * (count + _HELD_OUT)], add_special_tokens=False).input_ids
        start = [self.processor.cls_token_id] if self.processor.cls_token_id is not None else []
        step = length - len(start)
        rows = [start + tokens[first : first + step] for first in range(0, len(tokens) - step + 1, step)]
        if len(rows) <= _HELD_OUT:
            raise ValueError(f"{data} has {len(tokens)} tokens, but must have at least {(_HELD_OUT + 1) * step}")
        super().__init__(torch.tensor(rows), count, _HELD_OUT)

    def tokens(self, batch: int, length: int) -> Tensor:
        return self.held_out[:, :length].repeat(batch, 1)[:batch]

    def timed(self, model: nn.Module) -> dict[str, Work]:
        return {f"inference, {batch}x128 tokens": partial(self.run, model, self.tokens(batch, 128)) for batch in (1, 8)}


class LanguageModel(Encoder):
    model_class = transformers.AutoModelForCausalLM
    uses_head = True
    measure = "perplexity"

    def quality(self, model: nn.Module, dense: nn.Module) -> float:
        losses = [float(model(row, labels=row).loss) for row in self.held_out.split(1)]
        return math.exp(sum(losses) / len(losses))

    def timed(self, model: Any) -> dict[str, Work]:
        # With no token that ends the text, every model makes as many.
        options = {"max_new_tokens": _NEW_TOKENS, "do_sample": False, "eos_token_id": []}
        return {
            f"generating {_NEW_TOKENS} tokens": partial(model.generate, self.tokens(1, 8), pad_token_id=0, **options),
            "a prompt of 128 tokens": partial(model, self.tokens(1, 128), logits_to_keep=1),
        }


class Vision(Task):
    def __init__(self, name: str, data: Path | None, count: int) -> None:
        from PIL import Image

        self.processor = transformers.AutoImageProcessor.from_pretrained(name)
        held_out, draws = 2 * _HELD_OUT, random.Random(0)
        if data is None:
            photographs = Path(str(distribution("scikit-learn").locate_file("sklearn/datasets/images"))).glob("*.jpg")
            images = [Image.open(each).convert("RGB") for each in sorted(photographs)] * (count + held_out)
            corners = [(draws.randrange(340), draws.randrange(127)) for _ in images]
            images = [each.crop((x, y, x + 300, y + 300)) for each, (x, y) in zip(images, corners)]
        else:
            paths = sorted(each for each in data.rglob("[!.]*") if each.suffix.lower() in (".jpg", ".jpeg", ".png"))
            if len(paths) <= held_out:
                raise ValueError(f"{data} must be a folder of over {held_out} JPEG or PNG images")
            images = [
                Image.open(each).convert("RGB") for each in draws.sample(paths, min(count + held_out, len(paths)))
            ]
        pixels = self.processor(images[: count + held_out], return_tensors="pt").pixel_values
        super().__init__(pixels, count, held_out)
        # Dense convolutions are faster so, and so are sparse ones.
        self.held_out = self.held_out.contiguous(memory_format=torch.channels_last)

    def timed(self, model: nn.Module) -> dict[str, Work]:
        return {f"inference, batch {batch}": partial(self.run, model, self.held_out[:batch]) for batch in (1, 8)}


class Classifier(Vision):
    model_class = transformers.AutoModelForImageClassification
    uses_head = True
    measure = "same class as the dense model"

    def quality(self, model: nn.Module, dense: nn.Module) -> float:
        found, expected = (self.run(each, self.held_out).argmax(-1) for each in (model, dense))
        return float((found == expected).float().mean())


def task_for(name: str, data: Path | None, count: int) -> Task:
    config = transformers.AutoConfig.from_pretrained(name)
    architecture = (config.architectures or [""])[0]
    if architecture.endswith(("ForCausalLM", "LMHeadModel")):
        return LanguageModel(name, data, count)
    if architecture.endswith("ForImageClassification"):
        return Classifier(name, data, count)
    kind = {"input_ids": Encoder, "pixel_values": Vision}.get(transformers.MODEL_MAPPING[type(config)].main_input_name)
    if kind is None or config.is_encoder_decoder:
        raise ValueError(f"{name} is not a causal language model, a text encoder or a vision model")
    task: Task = kind(name, data, count)
    task.model_class = getattr(transformers, architecture, task.model_class)
    return task
