"""What a store says when it cannot be used."""

import sqlite3
import sys
import traceback
from contextlib import closing

import pytest

from checkpointd_server.errors import StartupError
from checkpointd_server.stores import open_store, place_of
from tests.support.databases import with_option
from tests.support.servers import free_port
from tests.support.stores import across_a_network, opened, upgrade_as_a_later_release


async def refusal(url):
    """All that a log could show of the error."""
    with pytest.raises(StartupError) as refused:
        await open_store(url)
    assert "\n" not in str(refused.value)
    return "".join(traceback.format_exception(refused.value))


async def test_a_newer_format_is_refused(store_url):
    await (await open_store(store_url)).close()
    await upgrade_as_a_later_release(store_url)
    assert "upgrade checkpointd" in await refusal(store_url)


@across_a_network
async def test_a_wrong_password_is_not_repeated(store_url, caplog):
    scheme, _, rest = store_url.partition("://")
    shown = await refusal(f"{scheme}://nobody:tr0ub%40dor@{rest.rpartition('@')[2]}")
    assert "password" in shown or "Authentication failed" in shown
    assert "tr0ub" not in shown + caplog.text


@pytest.mark.parametrize("scheme", ["redis", "mongodb", "postgresql", "mysql"])
@pytest.mark.parametrize("password", ["tr0ub/dor", "tr0ub@d0r", "12/tr0ub", "1/?tr0ub", "1?tr0ub/d0r"])
async def test_a_password_that_breaks_its_url_is_not_repeated(scheme, password):
    shown = await refusal(f"{scheme}://me:{password}@127.0.0.1:{free_port()}/0")
    assert "--store must" in shown
    assert "tr0ub" not in shown
    assert "d0r" not in shown


@pytest.mark.parametrize("scheme", ["redis", "mongodb", "postgresql", "mysql"])
@pytest.mark.parametrize("password", ["tr0ub%zz", pytest.param("[tr0ub]#?:", marks=pytest.mark.full)])
async def test_a_database_that_is_not_there_is_named_without_its_password(scheme, password):
    port = free_port()
    shown = await refusal(f"{scheme}://me:{password}@127.0.0.1:{port}/0")
    assert f"127.0.0.1:{port}" in shown and "check --store" in shown
    assert "tr0ub" not in shown


@pytest.mark.parametrize("name", ["", "a:b", "{a}", 'a"b', "a" * 49])
async def test_a_prefix_that_could_mix_with_another_is_refused(name):
    assert "letters, digits" in await refusal(with_option(f"redis://127.0.0.1:{free_port()}", f"prefix={name}"))


async def test_a_missing_driver_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.delitem(sys.modules, "checkpointd_server.stores.postgres", raising=False)
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    assert "pip install 'checkpointd[postgres]'" in await refusal(f"postgresql://127.0.0.1:{free_port()}")


async def test_another_programs_sqlite_file_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "theirs.db")) as db:
        db.execute("CREATE TABLE checkpoints (id)")
    before = (tmp_path / "theirs.db").read_bytes()
    assert "another program's" in await refusal(f"sqlite:///{tmp_path}/theirs.db")
    assert (tmp_path / "theirs.db").read_bytes() == before


@pytest.mark.parametrize(
    ("url", "place"),
    [
        (" PostgreSQL+psycopg://me:tr0ub@db/app?sslpassword=tr0ub&schema=a\n", "postgresql://db/app?schema=a"),
        ("postgres:///app?user=me@db&password=tr0ub&host=/run", "postgres:///app?host=/run"),
        ("valkeys://tr0ub@a:1,b:2/0?sentinel=main&sentinel_password=tr0ub", "rediss://a:1,b:2/0?sentinel=main"),
        ("mongodb+srv://me:[tr0ub]@db/?authMechanismProperties=X:tr0ub", "mongodb+srv://db/"),
        ("sqlite+aiosqlite:////data/c.db", "sqlite:////data/c.db"),
    ],
)
def test_a_store_is_named_without_its_login(url, place):
    assert place_of(url) == place


async def test_a_scheme_that_may_ask_for_tls_is_not_taken_for_a_plain_one():
    assert "rediss://" in await refusal(f"redis+tls://127.0.0.1:{free_port()}")


async def test_sqlite_asks_for_the_sync_that_macos_needs_to_survive_a_power_loss(tmp_path):
    async with opened(f"sqlite:///{tmp_path}/c.db") as store:
        assert list(await store._writer.execute_fetchall("PRAGMA fullfsync")) == [(1,)]
