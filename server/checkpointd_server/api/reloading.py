"""Settings that live in files, and follow them while the server runs."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from checkpointd_server.errors import StartupError

log = logging.getLogger("checkpointd")

T = TypeVar("T")

_POLL_SECONDS = 0.5


class Reloading(Generic[T]):
    """Compares contents, not times, so it also follows the links that Kubernetes swaps.

    `parse` gets each file's bytes and raises `ValueError`. The last good value then stays.
    """

    def __init__(self, name: str, paths: Sequence[Path], parse: Callable[..., T]) -> None:
        self.name, self._paths, self._parse = name, paths, parse
        self.stale = False
        self.asked = asyncio.Event()
        """Set it to have the files loaded now, whether or not they have changed."""
        self._taken = self._read()
        try:
            self.value = self._load(self._taken)
        except ValueError as error:
            raise StartupError(f"cannot use the {name}: {error}") from None

    async def watch(self) -> None:
        seen = self._taken
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self.asked.wait()
            asked = self.asked.is_set()
            self.asked.clear()
            before, seen = seen, await asyncio.to_thread(self._read)
            if seen != before and not asked:  # a file that is still changing may be half written
                continue
            is_news = asked or seen != self._taken
            if not (is_news or self.stale):  # A certificate that was refused may have become valid since.
                continue
            self._taken = seen
            try:
                self.value, self.stale = self._load(seen), False
            except ValueError as error:
                self.stale = True
                if is_news:
                    log.error("kept the old %s: %s", self.name, error)
            else:
                log.info("reloaded the %s", self.name)

    def _read(self) -> list[bytes] | str:
        """The contents, or what is wrong."""
        try:
            return [path.read_bytes() for path in self._paths]
        except OSError as error:
            return f"cannot read {error.filename} ({error.strerror})"

    def _load(self, contents: list[bytes] | str) -> T:
        if isinstance(contents, str):
            raise ValueError(contents)
        return self._parse(*contents)
