"""Events."""

from devhal._core import Event

__all__ = ["Event"]
