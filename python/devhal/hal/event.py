"""MindSpore's `hal.event`: events, which mark places in streams."""

from devhal._core import Event

__all__ = ["Event"]
