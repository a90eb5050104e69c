"""The saver and the store for LangGraph."""

try:
    import langgraph.graph  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(f"the saver needs {error.name}: run pip install 'checkpointd[langgraph]'") from None

from checkpointd.langgraph._options import Cleanup
from checkpointd.langgraph._saver import RemoteSaver
from checkpointd.langgraph._store.items import Item, SearchItem
from checkpointd.langgraph._store.store import RemoteStore

__all__ = ["Cleanup", "Item", "RemoteSaver", "RemoteStore", "SearchItem"]
