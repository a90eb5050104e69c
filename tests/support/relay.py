"""A TCP relay in front of a test's database, whose connections can be cut or silenced."""

import asyncio
from urllib.parse import urlsplit

from tests.support.databases import with_option


class Relay:
    """`async with Relay(url) as relay` gives `relay.url`. A fault hits only the connections open at the time."""

    def __init__(self, url):
        self._target = urlsplit(url)
        self.url = with_option(url, "directConnection=true") if url.startswith("mongodb") else url
        self._links = []
        self.refusing = False
        """Whether new connections are cut too."""

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        self.url = self.url.replace(self._target.netloc.rpartition("@")[2], f"127.0.0.1:{port}")
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await asyncio.gather(*(link.task for link in self._links))

    def cut(self):
        for link in self._links:
            link.cut()

    def silence(self):
        for link in self._links:
            link.silent = True

    def lose_replies(self, after=b""):
        """Requests still arrive, but from the first that holds these bytes, no reply does."""
        for link in self._links:
            link.trigger = after
            link.deaf |= not after

    async def _serve(self, reader, writer):
        try:
            if self.refusing:
                raise ConnectionRefusedError
            upstream, downstream = await asyncio.open_connection(self._target.hostname, self._target.port)
        except OSError:
            writer.transport.abort()
            return
        self._links.append(link := _Link(writer, downstream))
        await asyncio.gather(
            link.pump(reader, downstream, lambda: link.silent),
            link.pump(upstream, writer, lambda: link.silent or link.deaf),
        )


class _Link:
    def __init__(self, *writers):
        self.writers, self.task = writers, asyncio.current_task()
        self.silent = self.deaf = False
        self.trigger = None

    def cut(self):
        for writer in self.writers:
            writer.transport.abort()

    async def pump(self, reader, writer, drops):
        try:
            while data := await reader.read(1 << 16):
                self.deaf |= bool(self.trigger and self.trigger in data)
                if not drops():
                    writer.write(data)
        except OSError:
            pass
        self.cut()
