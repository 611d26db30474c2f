"""How exact the ops on CUDA devices are."""

from devhal._settings import configure

__all__ = ["matmul_allow_tf32"]


def matmul_allow_tf32(value: bool) -> None:
    """Let later float32 products round their inputs to TF32, which is faster and less exact.

    It is off by default, and is the same as `configure(allow_tf32=value)`.
    """
    configure(allow_tf32=value)
