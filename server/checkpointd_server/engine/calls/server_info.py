"""GetServerInfo."""

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.engine.txn.runner import CallContext


async def get_server_info(context: CallContext, _: pb.GetServerInfoRequest) -> pb.GetServerInfoResponse:
    runner, usage = context.runner, context.served
    return pb.GetServerInfoResponse(
        max_checkpoint_bytes=runner.settings.max_checkpoint_bytes,
        format=runner.codec.format,
        caller=context.caller,
        tenant=context.tenant,
        access=context.access,
        usage=pb.Usage(calls=usage.served, received_bytes=usage.received, sent_bytes=usage.sent) if usage else None,
    )
