"""The files of a Hugging Face model's folder. Tensors are read only when they are asked for."""

import functools
import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor
from transformers.utils import cached_file

from .._sparse import Error

# No other loader looks for this name, so none can take a compact folder for a dense one.
COMPACT_FILE = "spillway.safetensors"
VERSION = 1


def _dense_files(variant: str | None = None, use_safetensors: bool | None = None) -> list[str]:
    """In the order that Transformers looks for them."""
    tag = "" if variant is None else "." + variant
    safe = [f"model{tag}.safetensors", f"model.safetensors.index{tag}.json"] * (use_safetensors is not False)
    return safe + [f"pytorch_model{tag}.bin", f"pytorch_model.bin.index{tag}.json"] * (not use_safetensors)


class Lazy(NamedTuple):
    """Transformers reads a checkpoint's tensor by indexing it."""

    read: Callable[[], Tensor]

    def __getitem__(self, _: Any) -> Tensor:  # type: ignore[override]
        return self.read()


class Checkpoint(NamedTuple):
    tensors: dict[str, Any]
    # Of a compact one: for the key of each sparse weight, a description of each matrix in it.
    sparse: dict[str, list[Any]] | None = None


def _open(path: str) -> tuple[dict[str, Any], dict[str, str]]:
    """Its tensors and its metadata."""
    if not path.endswith(".safetensors"):
        return torch.load(path, "cpu", weights_only=True, mmap=True), {}
    try:
        # A mapped file's pages would stay in memory once they had been read.
        file = safetensors.safe_open(path, "pt", backend="pread")
    except safetensors.SafetensorError as error:
        raise Error(f"{path} is damaged: {error}") from None
    keys = file.keys()
    return {key: Lazy(functools.partial(file.get_tensor, key)) for key in keys}, file.metadata() or {}


def _masked(original: Any, mask: Any) -> Lazy:
    return Lazy(lambda: (values := original[...]) * mask[...].to(values.dtype))


def _with_masks_applied(tensors: dict[str, Any]) -> dict[str, Any]:
    """Those that torch.nn.utils.prune leaves."""
    for name in [key.removesuffix("_orig") for key in tensors if key.endswith("_orig")]:
        if name + "_mask" in tensors:
            tensors[name] = _masked(tensors.pop(name + "_orig"), tensors.pop(name + "_mask"))
    return tensors


def _sparse_weights(path: str, metadata: Mapping[str, str]) -> dict[str, list[Any]]:
    try:
        header = json.loads(metadata["spillway"])
        version, weights = header["version"], header.get("weights")
    except (KeyError, TypeError, ValueError) as error:
        raise Error(f"{path} is damaged: its metadata can't be read ({error!r})") from None
    if version != VERSION:
        raise Error(f"{path} has format {version!r}, and this Spillway reads format {VERSION}. Upgrade it")
    if not isinstance(weights, dict) or not all(isinstance(each, list) for each in weights.values()):
        raise Error(f"{path} is damaged: its metadata does not list the sparse weights")
    return weights


def read(name_or_folder: str, hub: Mapping[str, Any], variant: str | None, use_safetensors: bool | None) -> Checkpoint:
    def find(name: str, is_needed: bool = False) -> Any:
        return cached_file(name_or_folder, name, _raise_exceptions_for_missing_entries=is_needed, **hub)

    if find("adapter_config.json"):
        raise Error(f"{name_or_folder} has peft's adapter. Load its base from a folder of its own, and then use peft")
    names = [COMPACT_FILE] * (variant is None) + _dense_files(variant, use_safetensors)
    path = next(filter(None, map(find, names)), None)
    if path is None:
        raise Error(f"{name_or_folder} has none of {', '.join(names)}")
    if path.endswith(COMPACT_FILE):
        if other := next(filter(find, _dense_files()), None):
            raise Error(f"{name_or_folder} has both {COMPACT_FILE} and {other}. Remove the one that is stale")
        tensors, metadata = _open(path)
        return Checkpoint(_with_masks_applied(tensors), _sparse_weights(path, metadata))
    paths = [path]
    if path.endswith(".json"):
        shards = set(json.loads(Path(path).read_bytes())["weight_map"].values())
        paths = [find(shard, is_needed=True) for shard in sorted(shards)]
    return Checkpoint(_with_masks_applied({key: each for shard in paths for key, each in _open(shard)[0].items()}))


def check_is_free(folder: Path) -> None:
    if taken := [name for name in _dense_files() if (folder / name).exists()]:
        raise Error(f"{folder} has {taken[0]}, which other programs would go on loading. Save to another folder")


def write(folder: Path, tensors: dict[str, Tensor], sparse: dict[str, list[Any]], configs: list[Any]) -> None:
    """The earlier files stay until all of the new ones are whole."""
    metadata = {"format": "pt", "spillway": json.dumps({"version": VERSION, "weights": sparse})}
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as name:
        staging = Path(name)
        for config in configs:
            config.save_pretrained(staging)
        safetensors.torch.save_file(tensors, staging / COMPACT_FILE, metadata)
        # safetensors makes its file private, whatever the umask.
        (staging / COMPACT_FILE).chmod((staging / "config.json").stat().st_mode)
        for path in list(staging.iterdir()):
            path.replace(folder / path.name)
