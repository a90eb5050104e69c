"""Opens the store that a URL names."""

import importlib

from checkpointd_server.errors import StartupError
from checkpointd_server.stores.base import Store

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
}


async def open_store(url: str) -> Store:
    scheme, separator, _ = url.partition("://")
    if not separator or scheme not in _SCHEMES:
        # The URL is not repeated: in a malformed one, a password could be anywhere.
        schemes = ", ".join(f"{name}://" for name in _SCHEMES)
        raise StartupError(f"--store must be a URL that starts with one of {schemes}, such as sqlite:///checkpointd.db")
    name, extra = _SCHEMES[scheme]
    try:
        module = importlib.import_module(f"{__name__}.{name}")
    except ModuleNotFoundError as error:
        raise StartupError(f"{scheme}:// needs {error.name}: run pip install 'checkpointd[{extra}]'") from None
    store: Store = await module.connect(url)
    return store
