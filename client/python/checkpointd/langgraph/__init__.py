"""The saver for LangGraph."""

try:
    import langgraph.graph  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(f"the saver needs {error.name}: run pip install 'checkpointd[langgraph]'") from None

from checkpointd.langgraph._options import Cleanup
from checkpointd.langgraph._saver import RemoteSaver

__all__ = ["Cleanup", "RemoteSaver"]
