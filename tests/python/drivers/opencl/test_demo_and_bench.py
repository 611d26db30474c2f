"""`make demo` and `devhal bench` at their full size, with every product made by CLBlast."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from opencl_support import STRICT
from support import ROOT

pytestmark = pytest.mark.timeout(600)  # CLBlast's first compilation is slow on a busy machine.


def run_and_count_products(tmp_path, *arguments):
    log = tmp_path / "products"
    log.touch()
    layer = Path(STRICT).with_name("libproduct_log.so")
    variables = {**os.environ, "OPENCL_LAYERS": str(layer), "PRODUCT_LOG": str(log)}
    command = [sys.executable, *arguments]
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    print(result.stdout)
    return result.stdout, len(log.read_text().splitlines())


def test_clblast_makes_both_products_of_each_of_the_demos_batches(tmp_path):
    demo = ROOT / "examples/pipeline.py"
    printed, products = run_and_count_products(tmp_path, demo, "--device", "opencl")
    assert printed.startswith("16384 rows of 1024 on opencl")
    assert "\nmatches NumPy" in printed
    assert products == 2 * 16


def test_clblast_makes_the_benchmarks_products(tmp_path):
    arguments = ["-m", "devhal", "bench", "opencl", "--seconds", "0.1", "--json"]
    printed, products = run_and_count_products(tmp_path, *arguments)
    assert json.loads(printed)["rows"][-1]["name"].startswith("matmul")
    assert products >= 8  # Two to warm up, five rounds, and one that is compared with NumPy's.
