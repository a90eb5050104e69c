"""Savers that pass each call on to another, as programs write them for logging, tenants or time limits."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from langgraph.checkpoint.base import BaseCheckpointSaver


class Forwarding(BaseCheckpointSaver):
    def __init__(self, inner):
        super().__init__(serde=inner.serde)
        self.inner = inner

    def forward(self, method, config, *rest):
        return getattr(self.inner, method)(config, *rest)

    async def aforward(self, method, config, *rest):
        return await getattr(self.inner, f"a{method}")(config, *rest)

    def get_tuple(self, config):
        return self.forward("get_tuple", config)

    def put(self, *arguments):
        return self.forward("put", *arguments)

    def put_writes(self, config, writes, task_id, task_path=""):
        return self.forward("put_writes", config, writes, task_id, task_path)

    async def aget_tuple(self, config):
        return await self.aforward("get_tuple", config)

    async def aput(self, *arguments):
        return await self.aforward("put", *arguments)

    async def aput_writes(self, config, writes, task_id, task_path=""):
        return await self.aforward("put_writes", config, writes, task_id, task_path)

    def list(self, config, **options):
        return self.inner.list(config, **options)

    def alist(self, config, **options):
        return self.inner.alist(config, **options)

    def get_next_version(self, current, channel):
        return self.inner.get_next_version(current, channel)


class Prefixing(Forwarding):
    """Keeps a tenant's threads apart by their ids."""

    def place(self, config):
        configurable = config["configurable"]
        thread_id = f"tenant/{configurable['thread_id'].removeprefix('tenant/')}"
        return {**config, "configurable": {**configurable, "thread_id": thread_id}}

    def forward(self, method, config, *rest):
        return super().forward(method, self.place(config), *rest)

    async def aforward(self, method, config, *rest):
        return await super().aforward(method, self.place(config), *rest)

    def list(self, config, **options):
        return super().list(self.place(config), **options)

    def alist(self, config, **options):
        return super().alist(self.place(config), **options)


class Rebuilding(Prefixing):
    """Passes on only the ids."""

    def place(self, config):
        names = ("thread_id", "checkpoint_ns", "checkpoint_id")
        return {"configurable": {name: one for name, one in config["configurable"].items() if name in names}}


class OnAPool(Forwarding):
    def forward(self, *arguments):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(super().forward, *arguments).result()

    async def aforward(self, *arguments):
        return await asyncio.to_thread(super().forward, *arguments)


class Shielding(Forwarding):
    """Calls on another task, as `asyncio.wait_for` also does up to Python 3.11."""

    async def aforward(self, *arguments):
        return await asyncio.shield(super().aforward(*arguments))
