"""Lets whoever runs a read weigh the values that it is about to load, and refuse them."""

from collections.abc import Callable
from contextvars import ContextVar

reserve: ContextVar[Callable[[int], None] | None] = ContextVar("reserve", default=None)
"""Called with a number of bytes. What it raises ends the read."""
