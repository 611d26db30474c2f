"""Every Python and C++ block in the docs is a whole program, and runs.

A `text` block directly after one is what it must print. One with no such block must assert.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import devhal  # noqa: F401 (it loads the library that the C++ examples link to)
from support import PATIENCE, ROOT, TARGET

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|cpp)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.S | re.M)
TARGETS = {"opencl.md": "OpenCL", "cuda.md": "GPU", "ascend.md": "Ascend"}
EXAMPLES = [
    pytest.param(*match.groups(), id=f"{page.name}-{number}")
    for page in PAGES
    if TARGETS.get(page.name, "CPU") == TARGET
    for number, match in enumerate(BLOCK.finditer(page.read_text()), 1)
]


def library_folder():
    maps = Path("/proc/self/maps").read_text()
    return Path(re.search(r"/.*/libdevhal\.so", maps).group()).parent


@pytest.mark.parametrize(("language", "source", "printed"), EXAMPLES)
def test_the_example_runs(language, source, printed, tmp_path):
    assert printed or "assert" in source, "the example shows no output and asserts nothing"
    program = tmp_path / ("example.py" if language == "python" else "example.cpp")
    program.write_text(source)
    command = [sys.executable, program]
    if language == "cpp":
        command, folder = [tmp_path / "example"], library_folder()
        build = [os.environ.get("CXX", "c++"), "-std=c++20", f"-I{ROOT / 'include'}", program]
        link = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-ldevhal", "-o", *command]
        subprocess.run(build + link, check=True)
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    assert printed in (None, result.stdout)


@pytest.mark.host
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
