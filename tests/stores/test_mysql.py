import asyncio
import re
from contextlib import contextmanager
from pathlib import Path

import pytest

from checkpointd_server.errors import DataLossError, StartupError, UnavailableError
from checkpointd_server.stores import open_store, upgrade_store
from checkpointd_server.stores.base import FORMAT, Span
from checkpointd_server.stores.mysql.statements import Statements
from tests.stores.meters import mysql_work, split
from tests.stores.test_opening import refusal
from tests.support.access import Authority
from tests.support.databases import Mysql, ask_mysql
from tests.support.servers import ServerProcess, free_port
from tests.support.stores import LAST, Remote, change, new_thread, only, opened, records_of, write

pytestmark = only("mysql")


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def own(authority):
    """It offers TLS, and a test may change its settings. Its certificate is for 127.0.0.1 and localhost."""
    files = {"ca": "ca.pem", "cert": "server.pem", "key": "server.key"}
    with Mysql(*(f"--ssl-{flag}={authority.folder / name}" for flag, name in files.items()), "--log-bin") as database:
        yield database


@contextmanager
def setting(database, name, value):
    ask_mysql(database.url, f"SET GLOBAL {name} = {value}")
    try:
        yield
    finally:
        ask_mysql(database.url, f"SET GLOBAL {name} = DEFAULT")


async def use(url):
    """Does all that a server does, and says whether that was over TLS."""
    async with opened(url) as store:
        thread = new_thread()
        await write(store, thread, puts={b"a": b"1"}, add_entries=[thread])
        await write(store, thread, puts={b"a": b"2"})
        assert await records_of(store, thread) == {b"a": b"2"}
        assert [hit.entry for hit in await store.find(b"", LAST, 5)] == [thread]
        await write(store, thread, header=None, deletes=[b"a"], remove_entries=[thread])
        assert await records_of(store, thread) == {}
        (((_, cipher),),) = await store._query("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
        return bool(cipher)


async def test_the_urls_that_people_have_open_the_same_store(own):
    address = own.daemons[0].address
    ask_mysql(own.url, "CREATE USER app IDENTIFIED BY 'pä+ss@'", "GRANT ALL ON agents.* TO app")
    await use(own.url)
    login, jdbc = "app:p%C3%A4+ss%40@", "serverTimezone=UTC&characterEncoding=utf8&useSSL=false&cachePrepStmts=true"
    for url in [
        f"mysql://{login}{address}/agents?ssl-mode=DISABLED",  # MySQL has not cached this user's password yet.
        f"mysql+asyncmy://{login}{address}/agents?charset=utf8mb4",
        f"mysql+pymysql://{login}127.0.0.1:{free_port()},{address}/agents",
        f"mariadb://app:pä+ss%40@/agents?unix_socket={own.daemons[0].folder}/socket",
        f"jdbc:mysql://{address}/agents?user=app&password=p%C3%A4+ss%40&{jdbc}&allowPublicKeyRetrieval=true",
    ]:
        await (await open_store(url, create=False)).close()


@pytest.mark.parametrize(
    ("options", "is_encrypted"),
    [
        ("", True),
        ("ssl-mode=disabled", False),
        ("useSSL=false", False),
        ("sslMode=REQUIRED", True),
        ("ssl_ca={ca}", True),
        ("ssl-mode=VERIFY_IDENTITY&ssl-ca={ca}", True),
    ],
)
async def test_tls_is_used_unless_the_url_turns_it_off(own, authority, options, is_encrypted):
    assert await use(f"{own.new_url()}&{options.format(ca=authority.ca)}") == is_encrypted


async def test_a_certificate_is_checked_whenever_an_option_asks_for_that(own, authority, tmp_path):
    other = Authority(tmp_path).ca
    for options in [
        "sslMode=VERIFY_CA",
        "ssl=true",
        "verifyServerCertificate=true",
        f"ssl-mode=REQUIRED&ssl-ca={other}",
    ]:
        assert "certificate verify failed" in await refusal(f"{own.url}?{options}")
    unnamed = own.new_url().replace("127.0.0.1", "127.1") + f"&ssl-ca={authority.ca}"
    assert await use(unnamed)
    assert "mismatch" in await refusal(f"{unnamed}&ssl-mode=VERIFY_IDENTITY")


async def test_a_client_certificate_logs_in(own, authority):
    ask_mysql(own.url, "CREATE USER certified REQUIRE X509", "GRANT ALL ON agents.* TO certified")
    url = own.new_url().replace("root@", "certified@")
    assert "Access denied" in await refusal(url)
    assert await use(f"{url}&ssl-cert={authority.folder}/client.pem&ssl-key={authority.folder}/client.key")


async def test_required_tls_never_falls_back_to_plain_text(own):
    ((certificate, key),) = ask_mysql(own.url, "SELECT @@ssl_cert, @@ssl_key")
    reload = "ALTER INSTANCE RELOAD TLS NO ROLLBACK ON ERROR"
    ask_mysql(own.url, "SET GLOBAL ssl_cert = '/missing', GLOBAL ssl_key = '/missing'", reload)
    try:
        assert not await use(own.new_url())
        assert "offers no TLS" in await refusal(f"{own.url}?ssl-mode=REQUIRED")
    finally:
        ask_mysql(own.url, f"SET GLOBAL ssl_cert = '{certificate}', GLOBAL ssl_key = '{key}'", reload)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("", "must name a MySQL database"),
        ("/db?ssl-mode=on", "must be one of DISABLED"),
        ("/db?useSSL=maybe", "true or false"),
        ("/db?useSSL=false&ssl-ca=ca.pem", "turns TLS off"),
        ("/db?ssl-ca=/missing.pem", "cannot read the ssl-ca"),
        ("/db?ssl-key=client.key", "without ssl-cert"),
        ("/db?trustCertificateKeyStoreUrl=file:ca.jks", "'trustCertificateKeyStoreUrl' that checkpointd cannot honour"),
        ("/db?password=a&tr0ub", "an option that checkpointd cannot honour"),
    ],
)
async def test_a_url_that_cannot_be_honoured_is_refused_with_the_cause(rest, cause):
    shown = await refusal(f"mysql://me:tr0ub@127.0.0.1:{free_port()}{rest}")
    assert cause in shown
    assert "tr0ub" not in shown


async def test_a_user_that_cannot_create_tables_works_with_the_documented_grants(own):
    page = (Path(__file__).parents[2] / "docs/stores.md").read_text().partition("\n## MySQL")[2]
    ask_mysql(own.url, "CREATE USER worker", re.search(r"```sql\n(GRANT.*?)```", page, re.S)[1])
    url = own.new_url()
    assert "start checkpointd once as a user that can create" in await refusal(url.replace("root@", "worker@"))
    await use(url)
    await use(url.replace("root@", "worker@"))


@pytest.mark.parametrize(("name", "value"), [("innodb_flush_log_at_trx_commit", 2), ("sync_binlog", 0)])
async def test_a_setting_that_can_lose_writes_is_warned_of(own, caplog, name, value):
    await use(url := own.new_url())
    assert not caplog.text
    with setting(own, name, value):
        await use(url)
    assert f"{name}={value}" in caplog.text


@pytest.mark.parametrize(("name", "value"), [("max_allowed_packet", 16 << 20), ("binlog_format", "STATEMENT")])
async def test_a_setting_that_would_fail_writes_is_refused(own, name, value):
    with setting(own, name, value):
        assert name in await refusal(own.new_url())


async def test_a_read_only_server_is_refused_and_one_that_turns_so_answers_nothing_until_it_takes_writes(own):
    with ServerProcess(url := own.new_url()) as server:
        async with Remote(server) as client, opened(url) as store:
            await client.put("thread", b"before")
            with setting(own, "read_only", "ON"):
                with pytest.raises(UnavailableError, match="read-only"):
                    await store.read(new_thread())
                assert "needs the primary" in await refusal(url)
                await client.wait_for_health("NOT_SERVING")
            await client.wait_for_health("SERVING")
            assert await client.get("thread") == b"before"


async def test_a_store_whose_making_stopped_at_any_statement_is_finished_by_the_next_servers(own):
    for done in range(1, len(Statements("").create(FORMAT))):
        ask_mysql(own.url, *Statements(split(url := own.new_url())[1]).create(FORMAT)[:done])
        with pytest.raises(StartupError, match="there is no store"):
            await open_store(url, create=False)
        for store in await asyncio.gather(*(open_store(url) for _ in range(3))):
            assert store.opened_format == FORMAT
            await store.close()
        await use(url)


async def test_an_upgrade_can_run_several_times_at_once(own):
    ask_mysql(own.url, *Statements(split(url := own.new_url())[1]).create(1))
    async with opened(url) as first, opened(url) as second:
        assert first.opened_format == 1
        await asyncio.gather(upgrade_store(first), upgrade_store(second))
        assert await first.read_format() == FORMAT


async def test_another_programs_table_is_refused_and_left_alone(own):
    ask_mysql(own.url, "CREATE TABLE forum_threads (id INT)")
    assert "forum_threads is another program's" in await refusal(f"{own.url}?prefix=forum")
    assert ask_mysql(own.url, "SHOW TABLES LIKE 'forum%'") == (("forum_threads",),)


async def test_a_table_that_has_lost_its_file_is_damage_and_one_that_is_gone_is_not_made_again(own):
    async with opened(url := own.new_url()) as store:
        thread = (await write(store, new_thread(), puts={b"a": b"1"})).thread
        ask_mysql(own.url, f"ALTER TABLE {split(url)[1]}_records DISCARD TABLESPACE")
        with pytest.raises(DataLossError, match="restore a backup"):
            await records_of(store, thread)
    ask_mysql(own.url, f"DROP TABLE {split(url)[1]}_records")
    assert "is missing" in await refusal(url)


async def test_a_read_of_a_long_thread_costs_what_it_returns(own):
    async with opened(url := own.new_url()) as store:
        keys = [b"%05d" % number for number in range(3000)]
        thread = (await write(store, new_thread(), puts=dict.fromkeys(keys, b"1"))).thread
        spans = [Span(keys[low], keys[high], 3, back) for low, high in [(10, 2990), (1500, 1600)] for back in (0, 1)]
        async with mysql_work(store, url) as counted:
            await store.read(thread, keys[::1000], [*spans, Span(keys[2000], keys[2003])])
            await write(store, thread, deletes=keys[:3], if_absent=[b"new"], remove_entries=[thread])
        assert 18 <= counted[0] < 100  # The shortest range with a limit has 100 records.


async def test_a_commit_that_fails_midway_leaves_nothing_and_holds_no_lock(own):
    async with opened(own.new_url()) as store:
        first = await write(store, new_thread(), puts={b"a": b"1"})
        with pytest.raises(UnavailableError, match="too long"):
            await store.commit(change(first.thread, first.version, deletes=[b"a"], puts={LAST: b"2"}))
        assert await records_of(store, first.thread) == {b"a": b"1"}
        assert await store.commit(change(first.thread, first.version))
