"""Puts one sparse layer in a state_dict, and reads it from one, in the forms that `_state` defines."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from . import _distributed, _state
from ._link import Link
from ._patterns import checked_block, places_in
from ._state import KEYS, LAYOUT, Csr
from ._weight import Alias

if TYPE_CHECKING:
    from ._linear import SparseLayer


def _from_weight(layer: "SparseLayer", weight: Tensor, expected_entries: int) -> Csr:
    w = layer._oriented(_distributed.whole(weight.detach()))
    return Csr.at(places_in(_state.mask_of_entries(w, expected_entries)), w)


def _linked_weight(layer: "SparseLayer", destination: dict[str, Any]) -> Tensor:
    """A write to it loads the layer."""
    # Savers find tied weights by their memory.
    for earlier in destination.values():
        if isinstance(earlier, Alias) and earlier.link and earlier.link.layer._identity() is layer._identity():
            return earlier.detach()

    def dense() -> Tensor:
        csr = layer._csr()
        return layer._dense(csr._replace(values=_state.with_signed_zeros(csr.values.detach())))

    link = Link(layer, dense, lambda weight: layer._assign(_from_weight(layer, weight, layer.entries)), layer._stamp)
    return Alias.of(link.dense, link)


def save(layer: "SparseLayer", own: dict[str, Any], destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
    """`own` has the layer's Parameters and buffers."""
    if keep_vars or _state.is_too_large_to_be_dense(layer._grid().shape, layer.entries):
        own = {**({} if keep_vars and "values" in own else layer._csr()._asdict()), **own}
        own["dimensions"] = torch.tensor([layer.out_features, layer.in_features, *layer.block], device="cpu")
        own |= {} if keep_vars else {"weight": _state.no_weight()}
    else:
        others = {key: each for key, each in own.items() if key not in KEYS}
        own = {"weight": _linked_weight(layer, destination), **others}
    destination.update({prefix + key: each for key, each in own.items()})
    getattr(destination, "_metadata", {}).get(prefix[:-1], {})[LAYOUT] = layer.entries, layer.block


def read(
    layer: "SparseLayer", state: dict[str, Any], prefix: str, metadata: dict[str, Any]
) -> tuple[Csr, tuple[int, int]]:
    """W and its block. It checks the bias too, so that the layer is loaded whole or not at all."""
    if state.get(prefix + "bias") is not None and layer.bias is not None:
        _state.check_tensor(prefix + "bias", state[prefix + "bias"], layer.bias.shape)
    if _state.is_compact(state, prefix):
        return _state.read_compact(state, prefix, layer._grid().shape)
    _state.check_weight(prefix + "weight", state[prefix + "weight"], layer._weight_shape())
    entries, block = metadata.get(LAYOUT, (layer.entries, layer.block))
    return _from_weight(layer, state[prefix + "weight"], entries), checked_block(block)
