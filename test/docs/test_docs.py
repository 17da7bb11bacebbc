"""The docs' examples run, and their links lead somewhere."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_examples_run(tmp_path):
    if "CI" not in os.environ and not list(Path("/etc/OpenCL/vendors").glob("*.icd")):
        pytest.skip("there is no OpenCL driver")
    scipy.sparse.save_npz(tmp_path / "w.npz", scipy.sparse.eye(3, format="csr"))
    np.save(tmp_path / "x.npy", np.ones((2, 3)))
    printed = subprocess.check_output([os.environ["SPILLWAY_EXAMPLES"]], cwd=tmp_path, text=True)
    assert len(re.findall(r"^  blur  +(compute_root|Heap|pool)  +\d", printed, re.MULTILINE)) == 3, printed
    assert {"w.mtx", "copy.npy", "out.plan.svg", "blur.svg"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for path, anchor in re.findall(
        r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"(?s)```.*?```", "", page.read_text())
    ):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


@pytest.mark.parametrize("index", ["README.md", "docs/internals/README.md"])
def test_each_index_links_to_all_of_its_pages(index):
    folder, prefix = ("docs", "docs/") if index == "README.md" else ("docs/internals", "")
    names = {page.name for page in (ROOT / folder).glob("*.md")} - {"README.md"}
    assert [name for name in names if f"]({prefix}{name})" not in (ROOT / index).read_text()] == []
