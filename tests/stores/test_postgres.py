import re
from pathlib import Path

import pytest

from checkpointd_server.errors import StartupError
from checkpointd_server.stores import open_store
from tests.support.databases import Postgres, ask_postgres
from tests.support.stores import LAST, new_thread, only, opened, records_of, write

pytestmark = only("postgres")


async def test_a_role_that_cannot_create_tables_works_with_the_documented_grants():
    (grants,) = re.findall(
        r"```sql\n(GRANT USAGE.*?)```", (Path(__file__).parents[2] / "docs/stores.md").read_text(), re.S
    )
    with Postgres() as database:
        ask_postgres(database.url, "CREATE ROLE agents LOGIN PASSWORD 'p@ss/word'")
        restricted = database.url.replace("postgres@", "agents:p%40ss%2Fword@")
        with pytest.raises(StartupError, match="start checkpointd once as a role that can create it"):
            await open_store(restricted)
        await (await open_store(database.url)).close()
        ask_postgres(database.url, grants)
        async with opened(restricted) as store:
            thread = new_thread()
            await write(store, thread, puts={b"a": b"1"}, add_entries=[thread])
            await write(store, thread, puts={b"a": b"2"})
            assert await records_of(store, thread) == {b"a": b"2"}
            assert len(await store.find(b"", LAST, 5)) == 1
            await write(store, thread, header=None, deletes=[b"a"], remove_entries=[thread])
            await store.compact()
            assert await records_of(store, thread) == {}
