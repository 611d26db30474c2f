"""The include graph keeps to the layers of CONTRIBUTING.md."""

import graphlib
import re
from pathlib import PurePosixPath

import pytest

from support import ROOT

pytestmark = pytest.mark.host

# From the bottom up. Folders of one layer know nothing of each other.
LAYERS = [
    ["base"],
    ["core"],
    ["pool", "drivers"],
    ["stream"],
    ["runtime"],
    ["graph", "sharing"],
    ["tensor"],
    ["exchange", "kernel"],
    ["tools"],
    ["api"],
    ["python"],
]
HEIGHTS = {folder: height for height, layer in enumerate(LAYERS) for folder in layer}
# The layer of each public header. Those that are not listed hold plain values, and count as base.
PUBLIC = {
    "runtime": "buffer event stream detail/frontend",
    "graph": "graph",
    "kernel": "kernel",
    "tensor": "tensor ops sharing detail/sharing",
    "exchange": "dlpack detail/dlpack detail/exchange",
    "tools": "trace detail/replay",
    "api": "devhal allocator c_api mxnet/base mxnet/storage detail/host_heap detail/gpu_heap "
    "detail/torch",
}
PUBLIC_LAYERS = {name: layer for layer, names in PUBLIC.items() for name in names.split()}


def read_graph():
    """For each file of the product, those that it includes."""
    files = {
        path.relative_to(ROOT).as_posix()
        for folder in ("src", "include", "python/src")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".h", ".cpp", ".cuh")
    }
    graph = {}
    for file in files:
        names = re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', (ROOT / file).read_text(), re.M)
        folders = (ROOT / file).parent, ROOT / "src", ROOT / "include"
        places = {(folder / name).resolve() for name in names for folder in folders}
        graph[file] = {file for file in files if ROOT / file in places}
    return graph


def layer_of(file):
    parts = PurePosixPath(file).with_suffix("").parts
    if parts[0] == "include":
        return PUBLIC_LAYERS.get("/".join(parts[2:]), "base")
    return parts[1] if parts[0] == "src" else "python"


def module_of(file):
    """A header and its source are one module."""
    return str(PurePosixPath(file).with_suffix(""))


def folder_of(file):
    return file if file.startswith("include/") else str(PurePosixPath(file).parent)


def find_cycle(graph, group_of):
    groups = {}
    for file, included in graph.items():
        groups.setdefault(group_of(file), set()).update(map(group_of, included))
    try:
        graphlib.TopologicalSorter({own: rest - {own} for own, rest in groups.items()}).prepare()
    except graphlib.CycleError as error:
        return " -> ".join(reversed(error.args[1]))
    return None


def faults_in(graph):
    faults = []
    for file, included in graph.items():
        for other in included:
            own, its = layer_of(file), layer_of(other)
            if own != its and HEIGHTS[its] >= HEIGHTS[own]:
                faults.append(f"upward: {file} includes {other}")
            if other.startswith("src/") and not file.startswith("src/"):
                faults.append(f"private: {file} includes {other}")
    for kind, group_of in (("modules", module_of), ("folders", folder_of)):
        if cycle := find_cycle(graph, group_of):
            faults.append(f"cycle of {kind}: {cycle}")
    return faults


@pytest.fixture(scope="module")
def graph():
    return read_graph()


def test_includes_point_down_and_form_no_cycle(graph):
    assert faults_in(graph) == []


@pytest.mark.parametrize(
    ("file", "included", "fault"),
    [
        ("src/stream/submit.h", "src/tools/races/strands.h", "upward"),
        ("src/stream/wait.h", "include/devhal/tensor.h", "upward"),
        ("src/pool/pool.cpp", "src/drivers/table.h", "upward"),
        ("python/src/arrays.cpp", "src/base/text.h", "private"),
        ("include/devhal/stream.h", "src/base/text.h", "private"),
        ("src/stream/progress.cpp", "src/stream/issuer.h", "cycle of modules"),
        ("src/tools/sites/call_site.cpp", "src/tools/races/vector_clock.h", "cycle of folders"),
    ],
)
def test_each_kind_of_wrong_include_is_found(graph, file, included, fault):
    found = faults_in({**graph, file: graph[file] | {included}})
    assert any(each.startswith(fault) for each in found)
