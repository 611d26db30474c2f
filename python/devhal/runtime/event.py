"""Events, which mark a place in a stream's work."""

from devhal._core import Event

__all__ = ["Event"]
