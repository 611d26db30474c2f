"""The environment in which the benchmarks start each library."""

from __future__ import annotations

import os

THREAD_VARIABLES = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "DEVHAL_THREADS"]
# These can hold a peer to older instructions or smaller caches than the processor has.
PROCESSOR_VARIABLES = [
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "ONEDNN_MAX_CPU_ISA",
    "ATEN_CPU_CAPABILITY",
    "NPY_DISABLE_CPU_FEATURES",
]


def default_environment() -> dict[str, str]:
    """This process's, with each library left to choose its threads and kernels."""
    return {k: v for k, v in os.environ.items() if k not in THREAD_VARIABLES + PROCESSOR_VARIABLES}
