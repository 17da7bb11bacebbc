import sys

import pytest
import torch


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    # Its limit on recompiling would otherwise count other tests' models.
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()
