"""How ops run on the CPU."""

from numbers import Integral

from devhal._settings import configure

__all__ = ["threads_num"]


def threads_num(num: int) -> None:
    """Set how many CPU threads compute at once, as `configure(threads=num)` does."""
    if isinstance(num, bool) or not isinstance(num, Integral):
        raise TypeError(f"threads_num: num must be an int, not {type(num).__name__}")
    if num < 1:
        raise ValueError(f"threads_num: num must be 1 or more, not {num}")
    configure(threads=num)
