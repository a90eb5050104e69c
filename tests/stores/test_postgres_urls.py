"""The URLs that libpq takes and that hosted services hand out, against a real PostgreSQL with TLS."""

import os
import shutil
from urllib.parse import quote

import psycopg
import pytest

from checkpointd_server.errors import StartupError
from checkpointd_server.stores import open_store
from tests.support.access import Authority
from tests.support.daemons import wait_for
from tests.support.databases import Postgres, ask_postgres
from tests.support.servers import free_port
from tests.support.stores import new_thread, only, opened, write

pytestmark = only("postgres")

PASSWORD = "[tr0ub]+#?:"

TAKEN = """connect_timeout=10 channel_binding=prefer client_encoding=UTF8 sslmode=require sslcompression=0 sslsni=1
    sslcertmode=allow gssencmode=disable krbsrvname=postgres gsslib=gssapi gssdelegation=0 replication=off
    target_session_attrs=read-write load_balance_hosts=disable min_protocol_version=3.0 max_protocol_version=latest
    ssl_min_protocol_version=TLSv1.2 ssl_max_protocol_version=TLSv1.3 fallback_application_name=x passfile=none
    sslpassword=x sslmode=require&sslnegotiation=direct"""
IGNORED = """keepalives=1 keepalives_idle=30 keepalives_interval=5 keepalives_count=3 tcp_user_timeout=9000 sslsni=0
    sslkeylogfile=keys load_balance_hosts=random target_session_attrs=prefer-standby client_encoding=LATIN1
    supa=base-pooler.x connection_limit=1 pool_timeout=0 prepared_statement_cache_size=0"""
REFUSED = """require_auth=scram-sha-256 requirepeer=postgres gssencmode=require sslcertmode=require sslcrldir=revoked
    replication=database min_protocol_version=3.2 scram_client_key=tr0ub scram_server_key=tr0ub oauth_issuer=x
    oauth_client_id=x oauth_client_secret=tr0ub oauth_scope=x channel_binding=yes connect_timeout=soon sslmod=require
    sslmode=strict sslrootcert=none.pem&sslmode=verify-ca sslcrl=none.pem&sslmode=require sslcert=none.pem
    sslkey=none.key&sslcert={folder}/client.pem service=none port=1,2 sslrootcert=system&sslmode=disable
    channel_binding=require"""


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def postgres(authority):
    with Postgres("unix_socket_directories=.") as database:
        data = database.daemons[0].folder / "data"
        for source, name in (("server.pem", "server.crt"), ("server.key", "server.key")):
            shutil.copy(authority.folder / source, data / name)
            os.chown(data / name, data.stat().st_uid, data.stat().st_gid)
            (data / name).chmod(0o600)
        with (data / "pg_hba.conf").open("a") as rules:
            print("local all all scram-sha-256", file=rules)
        role = f"CREATE ROLE \"me@db\" SUPERUSER LOGIN PASSWORD '{PASSWORD}'"
        for statement in (role, "ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf()"):
            ask_postgres(database.url, statement)
        wait_for(lambda: ask_postgres(database.url, "SHOW ssl") == [("on",)], "TLS")
        yield database


@pytest.fixture
def url(postgres):
    return f"postgresql://me%40db:{PASSWORD}@{postgres.daemons[0].address}/postgres"


async def session(url, expression="current_user"):
    """Stores something, and tells what the store's own connection makes of the expression."""
    async with opened(url) as store:
        await write(store, new_thread())
        return (await store._query(f"SELECT {expression} FROM pg_stat_ssl WHERE pid = pg_backend_pid()"))[0][0]


def test_every_option_of_libpq_is_tried_here():
    tried = {option.partition("=")[0] for option in f"{TAKEN} {IGNORED} {REFUSED}".replace("&", " ").split()}
    tried |= {"user", "password", "dbname", "host", "hostaddr", "options", "application_name"}
    assert {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()} <= tried


async def test_options_that_hold_are_taken_without_a_word(url, caplog):
    assert await session(f"{url}?{'&'.join(TAKEN.split())}", "ssl")
    assert not caplog.text


async def test_options_that_have_no_effect_are_named(url, caplog):
    assert await session(f"{url}?{'&'.join(IGNORED.split())}") == "me@db"
    assert not [option for option in IGNORED.split() if option.partition("=")[0] not in caplog.text]


@pytest.mark.parametrize("option", REFUSED.split())
async def test_an_option_that_cannot_be_honoured_is_refused_by_its_name(url, authority, option):
    with pytest.raises(StartupError, match=option.partition("=")[0]) as refused:
        await open_store(f"{url}?{option.format(folder=authority.folder)}")
    assert "tr0ub" not in str(refused.value) and "\n" not in str(refused.value)


async def test_a_demand_in_a_variable_is_not_dropped_either(url, monkeypatch):
    monkeypatch.setenv("PGREQUIREAUTH", "scram-sha-256")
    with pytest.raises(StartupError, match="require_auth"):
        await open_store(url)


@pytest.mark.parametrize(
    "form",
    [
        "postgres://{login}@{address}/postgres?pgbouncer=true",
        "postgresql+psycopg://{login}@{address}/postgres",
        "postgresql+asyncpg://{login}@{address}/postgres?ssl=require",
        "postgresql://{login}@{down},{address}/postgres",
        "postgresql://{login}@/postgres?host={down}&host={address}",
        "postgresql://{login}@127.0.0.1/postgres?port={port}",
        "postgresql://{login}@name.invalid:{port}/postgres?hostaddr=127.0.0.1",
        "postgresql://?user=me@db&password={password}&host=127.0.0.1&port={port}&dbname=postgres",
        "postgresql://{login}@:{port}/postgres?host={sockets}",
        "postgresql://{login}@{encoded_sockets}:{port}/postgres",
        "jdbc:postgresql://{address}/postgres?user=me@db&password={password}&ssl=true",
        "postgresql://?service=agents",
    ],
)
async def test_each_way_to_write_the_address_and_the_login_connects(postgres, form, tmp_path, monkeypatch):
    (daemon,) = postgres.daemons
    service = f"[agents]\nhost=127.0.0.1\nport={daemon.port}\nuser=me@db\npassword={PASSWORD}\ndbname=postgres\n"
    (tmp_path / "services").write_text(service)
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    parts = {"login": f"me%40db:{PASSWORD}", "password": PASSWORD, "address": daemon.address, "port": daemon.port}
    parts["down"] = f"127.0.0.1:{free_port()}"
    sockets = str(daemon.folder / "data")
    assert await session(form.format(**parts, sockets=sockets, encoded_sockets=quote(sockets, safe=""))) == "me@db"


async def test_settings_reach_the_session(url):
    options = "options=-c%20work_mem%3D5MB+-c+jit%3Doff&application_name=agents&statement_timeout=77s"
    names = ", ".join(f"current_setting('{name}')" for name in ("work_mem", "application_name", "statement_timeout"))
    assert await session(f"{url}?{options}", f"ARRAY[{names}]") == ["5MB", "agents", "77s"]


@pytest.mark.parametrize(
    "option", ["sslrootcert=system", "sslmode=verify-full", "sslmode=require&channel_binding=require"]
)
async def test_the_system_s_authorities_verify_the_certificate(url, authority, option, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("SSL_CERT_FILE", str(Authority(tmp_path).ca))
    with pytest.raises(StartupError, match="certificate verify failed"):
        await open_store(f"{url}?{option}")
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.ca))
    assert await session(f"{url}?{option}", "ssl")
    assert ("verified in its place" in caplog.text) == ("channel_binding" in option)
