"""What this server answers to a client from a later release."""

import grpc
import pytest
from google.rpc import status_pb2

from checkpointd import Client
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.api.methods import SERVICE

UNKNOWN_FIELD = b"\xf8\x07\x01"


@pytest.fixture
def channel(sqlite_server):
    with grpc.insecure_channel(sqlite_server.address) as channel:
        yield channel


def test_an_unknown_field_stops_a_delete_but_not_a_read(channel, sqlite_server, thread_id):
    with Client(sqlite_server.address) as client:
        client.put(thread_id, {})
    with pytest.raises(grpc.RpcError) as refusal:
        data = pb.DeleteRequest(thread_id=thread_id).SerializeToString() + UNKNOWN_FIELD
        channel.unary_unary(f"/{SERVICE.full_name}/Delete")(data)
    assert refusal.value.code() == grpc.StatusCode.UNIMPLEMENTED

    data = pb.GetRequest(thread_id=thread_id).SerializeToString() + UNKNOWN_FIELD
    assert pb.GetResponse.FromString(channel.unary_unary(f"/{SERVICE.full_name}/Get")(data)).HasField("checkpoint")


def test_an_unknown_method_is_unimplemented_in_a_pipeline_as_it_is_alone(channel):
    message = pb.PipelineRequest(calls=[{"method": "Watch"}]).SerializeToString()
    (data,) = channel.stream_stream(f"/{SERVICE.full_name}/Pipeline")(iter([message]))
    (answer,) = pb.PipelineResponse.FromString(data).answers
    assert status_pb2.Status.FromString(answer.status).code == grpc.StatusCode.UNIMPLEMENTED.value[0]
