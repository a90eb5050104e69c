"""Opens the store that a URL names, and upgrades its format."""

import importlib
import os

from checkpointd_server.errors import ServiceError, StartupError
from checkpointd_server.stores.base import FORMAT, Store
from checkpointd_server.stores.urls import StoreUrl

# URL scheme -> the module here, and the extra that installs its driver.
_SCHEMES = {
    "sqlite": ("sqlite", "server"),
    "memory": ("sqlite", "server"),
    "redis": ("redis", "redis"),
    "rediss": ("redis", "redis"),
    "mongodb": ("mongo", "mongo"),
    "mongodb+srv": ("mongo", "mongo"),
    "postgresql": ("postgres", "postgres"),
    "postgres": ("postgres", "postgres"),
    "mysql": ("mysql", "mysql"),
}
_POSTGRES_DRIVERS = ("asyncpg", "psycopg", "psycopg2", "psycopg_async", "pg8000")
_MYSQL_DRIVERS = ("asyncmy", "aiomysql", "pymysql", "mysqldb", "mysqlconnector", "mariadbconnector")
# What SQLAlchemy and hosted services call them. A suffix is never just cut off, since it may ask for TLS.
_ALIASES = {
    **{f"{name}+{driver}": "postgresql" for name in ("postgresql", "postgres") for driver in _POSTGRES_DRIVERS},
    "jdbc:postgresql": "postgresql",
    **{f"sqlite+{driver}": "sqlite" for driver in ("aiosqlite", "pysqlite")},
    **{
        spelling: "mysql"
        for name in ("mysql", "mariadb")
        for spelling in (name, f"jdbc:{name}", *(f"{name}+{driver}" for driver in _MYSQL_DRIVERS))
    },
    "mysql2": "mysql",
    "valkey": "redis",
    "valkeys": "rediss",
}


def _split(url: str) -> tuple[str, str]:
    """The scheme under our name for it, and the URL with that name. A secret's file often ends with a line break."""
    scheme, separator, rest = url.strip().partition("://")
    scheme = _ALIASES.get(scheme.lower(), scheme.lower())
    if not separator or scheme not in _SCHEMES:
        # The URL is not repeated: in a malformed one, a password could be anywhere.
        schemes = ", ".join(f"{name}://" for name in _SCHEMES)
        raise StartupError(f"--store must be a URL that starts with one of {schemes}, such as sqlite:///checkpointd.db")
    return scheme, f"{scheme}://{rest}"


def place_of(url: str) -> str:
    """Says where the store is, without any secret."""
    scheme, url = _split(url)
    if scheme == "sqlite":
        return f"sqlite:///{os.path.abspath(url.removeprefix('sqlite:///'))}"
    return StoreUrl(url).place


async def open_store(url: str, *, create: bool = True) -> Store:
    scheme, url = _split(url)
    name, extra = _SCHEMES[scheme]
    try:
        module = importlib.import_module(f"{__name__}.{name}")
    except ModuleNotFoundError as error:
        raise StartupError(f"{scheme}:// needs {error.name}: run pip install 'checkpointd[{extra}]'") from None
    store: Store = await module.connect(url, create)
    return store


async def upgrade_store(store: Store) -> None:
    """Brings the store to this release's format, one migration at a time."""
    try:
        for format in range(store.opened_format + 1, FORMAT + 1):
            await store.migrate(format)
            store.opened_format = format
    except ServiceError as error:
        raise StartupError(f"the upgrade did not finish, and it is safe to run it again: {error}") from None
