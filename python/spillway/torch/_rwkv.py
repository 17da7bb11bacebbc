"""RWKV's first pass in eval mode divides weights in place. Saved so, they would be divided again when loaded."""

from typing import Any

from torch import nn


def undo_rescaling(model: nn.Module) -> None:
    modules: list[Any] = list(model.modules())
    for module in modules:
        if getattr(module, "layers_are_rescaled", False):
            was_training, module.training = module.training, True
            module._rescale_layers()
            module.training = was_training
