"""Leaves out the files that cannot run here. What a file needs is read from its text.

| A file that | Needs |
|---|---|
| imports `cuda_support` | a GPU or the stand-in |
| uses `standin` or a `STANDIN_` name, and never `ON_STANDIN` or `on_standin` | the stand-in |
| is named `test_beside_torch*` or `test_beside_cupy*` | a GPU, and that library |
"""

import os
import re
from pathlib import Path

import pytest

from cuda_support import ON_GPU, ON_STANDIN, installed, torch_has_cuda


def can_run(file):
    text = file.read_text()
    if file.name.startswith("test_beside_"):
        present = torch_has_cuda() if "torch" in file.name else installed("cupy")
        return ON_GPU and not ON_STANDIN and present
    if re.search(r"\b(standin\b|STANDIN_|work_calls)", text) and "on_standin" not in text.lower():
        # They expect two GPUs. The rehearsal of gpu-check has one, and runs what a GPU host would.
        return ON_STANDIN and os.environ.get("STANDIN_DEVICES") != "1"
    return ON_GPU or "cuda_support" not in text


collect_ignore = [f.name for f in Path(__file__).parent.glob("test_*.py") if not can_run(f)]


@pytest.fixture(autouse=True)
def quiet_peers(request, monkeypatch):
    """A program fails its test by writing to stderr, but PyTorch's or CuPy's warnings may not."""
    if request.path.name.startswith("test_beside_"):
        monkeypatch.setenv("PYTHONWARNINGS", "ignore")
