"""Eight tasks raise one counter with compare-and-set, and no increment is lost.

Run `make serve`, and then `.venv/bin/python examples/counter.py`.
"""

import asyncio
import uuid

from checkpointd import AsyncClient, ConflictError


async def increment(client: AsyncClient, thread_id: str) -> None:
    while True:
        latest = await client.get(thread_id)
        count, revision = (latest.values["count"], latest.revision) if latest else (0, 0)
        try:
            await client.put(thread_id, {"count": count + 1}, expected_revision=revision)
            return
        except ConflictError:
            continue  # read again: the client never retries a conflict for you


async def main() -> None:
    thread_id = f"counter-{uuid.uuid4()}"
    async with AsyncClient() as client:
        await asyncio.gather(*(increment(client, thread_id) for _ in range(8)))
        print([checkpoint.values["count"] async for checkpoint in client.list(thread_id)])


asyncio.run(main())
