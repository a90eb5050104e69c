import queue
import re

import grpc
import httpx
from grpc_health.v1 import health_pb2, health_pb2_grpc

from checkpointd import Client
from checkpointd._v1 import checkpointd_pb2 as pb
from tests.operations.waiting import until
from tests.support.servers import ServerProcess, free_port


def test_an_old_connection_is_retired_and_no_save_is_lost():
    with ServerProcess("memory://", "--max-connection-age", "300ms") as server, Client(server.address) as client:
        saved = []

        def connections():
            saved.append(client.put("T", {"n": len(saved)}).id)
            client.delete("none")
            return set(re.findall(r'peer="([^"]+)"', server.log))

        until(lambda: len(connections()) >= 3)
        assert [checkpoint.id for checkpoint in client.list("T")] == saved[::-1]


def test_a_stopping_server_is_not_ready_but_alive_and_finishes_its_calls():
    probes, metrics, request = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}", queue.Queue()
    with (
        ServerProcess("memory://", "--health", probes, "--metrics", metrics) as server,
        grpc.insecure_channel(server.address) as channel,
        grpc.insecure_channel(probes) as probe_channel,
    ):

        def serving(name):
            answer = health_pb2_grpc.HealthStub(probe_channel).Check(health_pb2.HealthCheckRequest(service=name))
            return answer.status == answer.SERVING

        slow = channel.stream_unary("/checkpointd.v1.CheckpointService/Put").future(iter(request.get, None))
        try:
            until(lambda: re.search(r"in_flight_calls\S* 1\.0", httpx.get(f"http://{metrics}", trust_env=False).text))
            server.process.terminate()
            until(lambda: not serving(""))
            assert serving("liveness")
            request.put(pb.PutRequest(thread_id="T", checkpoint={"id": "last"}).SerializeToString())
        finally:
            request.put(None)
        assert pb.PutResponse.FromString(slow.result()).checkpoint_id == "last"
        assert server.process.wait(60) == 0
