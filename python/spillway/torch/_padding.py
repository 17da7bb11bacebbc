"""Which of a layer's samples are padding, by the masks that a Hugging Face model was given."""

import inspect
from typing import Any

from torch import Tensor, nn

from ._nests import tensors_in


def _by_name(module: nn.Module, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(inspect.signature(module.forward).parameters, args)) | kwargs


class Padding:
    """Of one batch."""

    def __init__(self, model: Any, args: Any, kwargs: Any) -> None:
        named = _by_name(model, args, kwargs)
        masks = named.get("attention_mask"), named.get("decoder_attention_mask")
        self._masks = [each != 0 if isinstance(each, Tensor) and each.dim() == 2 else None for each in masks]
        has_two_parts = getattr(getattr(model, "config", None), "is_encoder_decoder", False)
        self._decoder = set(model.get_decoder().modules()) if has_two_parts else set()
        self._head = model.get_output_embeddings() if has_two_parts else None

    def _mask_for(self, module: nn.Module, x: Tensor, inputs: Any) -> Tensor | None:
        """With x's leading dimensions. A decoder's block takes its own tokens first, and the encoder's after them."""
        is_of_encoder = any(x is each for each in list(tensors_in(inputs))[1:])
        mask = self._masks[module is self._head or (module in self._decoder and not is_of_encoder)]
        if mask is None or x.is_nested or x.shape[:-1] not in (mask.shape, (mask.numel(),)):
            return None
        return mask.reshape(x.shape[:-1]).to(x.device)

    def removed(self, layer: nn.Module, x: Tensor, inputs: Any) -> Tensor:
        """`inputs` are those of the call that the layer is in."""
        mask = self._mask_for(layer, x, inputs)
        return x if mask is None else x[mask]

    def unrouted(self, inputs: Any, experts: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
        """A pre-hook for a mixture's experts, which can't tell afterwards which tokens they were sent."""
        named = _by_name(experts, args, kwargs)
        mask = self._mask_for(experts, named["hidden_states"], inputs)
        if mask is not None:
            named["top_k_index"] = named["top_k_index"].masked_fill(~mask[..., None], len(experts.down_proj))
        return (), named
