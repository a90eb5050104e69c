"""Finds the namespaces under a prefix."""

from collections.abc import AsyncIterator

from checkpointd_server.engine.format import keys
from checkpointd_server.engine.format.records import NamespaceState
from checkpointd_server.engine.txn.runner import CallContext
from checkpointd_server.stores.base import THREAD_BYTES, Hit

_PAGE = 500


async def hits_under(context: CallContext, prefix: tuple[str, ...]) -> AsyncIterator[Hit]:
    """A namespace's entry never moves, so this gives each that is there throughout."""
    start, end = keys.under(keys.namespace_term(context.tenant, prefix))[:2]
    while True:
        hits = await context.runner.store.find(start, end, _PAGE)
        for hit in hits:
            yield hit
        if len(hits) < _PAGE:
            return
        start = hits[-1].entry + b"\x00"


def state_of(context: CallContext, hit: Hit) -> NamespaceState | None:
    state = context.runner.codec.load_header(hit.header).memory
    is_own = state and keys.namespace(context.tenant, state.labels) == hit.entry[-THREAD_BYTES:]
    return state if is_own else None
