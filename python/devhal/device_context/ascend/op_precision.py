"""How exact the ops on Ascend devices are."""

from devhal._settings import configure

__all__ = ["matmul_allow_hf32"]


def matmul_allow_hf32(value: bool) -> None:
    """Let later float32 products round their inputs to HF32, which is faster and less exact.

    It is off by default, and is the same as `configure(allow_hf32=value)`.
    """
    configure(allow_hf32=value)
