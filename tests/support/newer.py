"""What LangGraph has gained since 1.0, the lowest version that the tests also run on."""

from importlib.metadata import version

import pytest
from langgraph import types

IS_OLD = version("langgraph").startswith("1.0.")
needs_newer = pytest.mark.skipif(IS_OLD, reason="needs a later LangGraph")

if IS_OLD:

    def DeltaChannel(extend, **_):
        """Gives a plain reducer with the same results, so that a test which is not about deltas still runs."""
        return lambda items, write: extend(items, [write])

else:
    from langgraph.channels import DeltaChannel  # noqa: F401


def newer_values(content):
    return [] if IS_OLD else [types.Send("node", content, timeout=3), types.Overwrite(content)]
