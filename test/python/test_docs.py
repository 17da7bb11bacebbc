import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["pytorch.md", "python.md"])
def test_the_examples_run(page):
    examples = re.findall(r"(?s)```python\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text())
    assert len(examples) == 2
    for example in examples:
        exec(example, {})  # noqa: S102
