from benchmarks.workloads import chat
from checkpointd.langgraph import RemoteSaver
from tests.stores.meters import stored_bytes
from tests.support.servers import ServerProcess


async def test_a_chat_of_200_turns_takes_at_most_4_mb(database, store_url):
    with ServerProcess(store_url) as server:
        async with RemoteSaver(server.address) as saver:
            messages = await chat(saver, "chat", 200)
        size = stored_bytes(database.kind, store_url)
    print(f"{database.kind}: {size:,} bytes")
    assert len(messages) == 800
    assert sum(len(message.content) for message in messages) / 4 < size <= 4_000_000
