"""The table of RPCs. A new one is a row here and a file in `engine/calls`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.message_factory import GetMessageClass

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._v1 import memory_pb2
from checkpointd_server.api.parsing import parse
from checkpointd_server.engine import validation
from checkpointd_server.engine.calls import (
    export,
    fork,
    get,
    import_,
    leases,
    list_deltas,
    list_threads,
    prune,
    put,
    receipts,
    server_info,
    threads,
)
from checkpointd_server.engine.calls import list as list_
from checkpointd_server.engine.calls.memory import get as get_items
from checkpointd_server.engine.calls.memory import namespaces, search, write
from checkpointd_server.engine.calls.steering import answer, holds, restore, tags, watch
from checkpointd_server.errors import UnimplementedError

SERVICE = pb.DESCRIPTOR.services_by_name["CheckpointService"]
SERVICES = [SERVICE, memory_pb2.DESCRIPTOR.services_by_name["MemoryService"]]
_RPCS = {rpc.name: rpc for service in SERVICES for rpc in service.methods}
_REQUESTS = {name: GetMessageClass(rpc.input_type) for name, rpc in _RPCS.items()}
PATHS = {name: f"{rpc.containing_service.full_name}/{name}" for name, rpc in _RPCS.items()}


@dataclass(frozen=True, slots=True)
class Method:
    name: str
    handler: Callable[..., Awaitable[Any]]
    """Takes a `CallContext` and the request. That of a streaming method also takes the stream."""
    validate: Callable[[Any], None] | None
    access: str = "write"
    """The least that a token needs."""
    strict: bool = False
    """Unknown fields are refused: to ignore a later release's dry run or filter could remove or replace too much."""
    audit: Callable[[Any, Any], dict[str, object] | None] | None = None
    """Takes the request and the response, if there was one. Gives what the audit log tells, or None for no entry."""
    streams: bool = False
    waits: bool = False
    """It spends its time waiting, so it takes no room from other calls."""

    def request(self, data: bytes) -> Any:
        """Parses and validates a request."""
        request: Any = parse(_REQUESTS[self.name], data)
        if self.strict:
            size = request.ByteSize()
            request.DiscardUnknownFields()
            if request.ByteSize() != size:
                raise UnimplementedError(f"the {self.name}Request has a field that this server lacks: upgrade it")
        if self.validate:
            self.validate(request)
        return request


METHODS = {
    method.name: method
    for method in (
        Method("Put", put.put, put.validate),
        Method("PutWrites", put.put_writes, put.validate_writes),
        Method("Get", get.get, get.validate, access="read"),
        Method("List", list_.list_checkpoints, list_.validate, access="read"),
        Method("ListDeltas", list_deltas.list_deltas, list_deltas.validate, access="read"),
        Method("ListThreads", list_threads.list_threads, list_threads.validate, access="read", strict=True),
        Method("Delete", threads.delete, validation.write, strict=True, audit=threads.audit_delete),
        Method("Release", threads.release, validation.write, strict=True, audit=threads.audit_release),
        Method("UpdateThread", threads.update, validation.write, strict=True, audit=threads.audit_update),
        Method("Fork", fork.fork, fork.validate, strict=True, audit=fork.audit),
        Method("Undo", restore.undo, restore.validate_undo, strict=True, audit=restore.audit_undo),
        Method("Restore", restore.restore, restore.validate_restore, strict=True, audit=restore.audit_restore),
        Method("Tag", tags.tag, tags.validate, strict=True, audit=tags.audit),
        Method("Untag", tags.untag, tags.validate, strict=True, audit=tags.audit),
        Method("Answer", answer.answer, answer.validate, strict=True, audit=answer.audit),
        Method("Watch", watch.watch, watch.validate, access="read", strict=True, streams=True, waits=True),
        Method("PlaceHold", holds.place, holds.validate, access="admin", strict=True, audit=holds.audit),
        Method("LiftHold", holds.lift, validation.write, access="admin", strict=True, audit=holds.audit),
        Method("Prune", prune.prune, prune.validate, strict=True, audit=prune.audit),
        Method("AcquireLease", leases.acquire_lease, leases.validate_lease),
        Method("ReleaseLease", leases.release_lease, leases.validate_lease),
        Method("AcquireClaim", leases.acquire_claim, leases.validate_claim),
        Method("ReleaseClaim", leases.release_claim, leases.validate_claim),
        Method("Withdraw", put.withdraw, put.validate_withdrawal),
        Method("RecordIntent", receipts.record_intent, receipts.validate_intent),
        Method("RecordResult", receipts.record_result, receipts.validate_result),
        Method("Export", export.export_thread, validation.thread, access="read", streams=True),
        Method("Import", import_.import_thread, import_.validate, strict=True, audit=import_.audit, streams=True),
        Method("GetServerInfo", server_info.get_server_info, None, access="read"),
        Method("GetItems", get_items.get_items, get_items.validate, access="read", strict=True),
        Method("WriteItems", write.write_items, write.validate, strict=True, audit=write.audit),
        Method("SearchItems", search.search_items, search.validate, access="read", strict=True),
        Method("ListItems", get_items.list_items, get_items.validate_list, access="read", strict=True),
        Method("ListNamespaces", namespaces.list_namespaces, namespaces.validate_list, access="read", strict=True),
        Method(
            "DeleteNamespace",
            namespaces.delete_namespace,
            namespaces.validate_delete,
            strict=True,
            audit=namespaces.audit_delete,
        ),
    )
}
UNARY_METHODS = {name: method for name, method in METHODS.items() if not method.streams}
