"""A write that its client has given up can still reach the database, as from a server that waits for a failover."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import pytest

from checkpointd import OutcomeUnknownError
from checkpointd.langgraph import Cleanup, RemoteSaver
from tests.saver.graphs import chain, says


class Gateway(grpc.GenericRpcHandler):
    """Passes unary calls on, but keeps those of one method until `deliver`."""

    def __init__(self, channel):
        self._channel, self._held = channel, {}
        self.holds = None
        self.before_save = lambda: None

    def service(self, details):
        method = details.method.rpartition("/")[2]

        def handle(request, context):
            if method == self.holds:
                self._held[request] = details.method
            if method in (self.holds, "Pipeline"):
                context.abort(grpc.StatusCode.UNAVAILABLE, "held up")
            if method.startswith("Put"):
                self.before_save()
            try:
                return self._channel.unary_unary(details.method)(request)
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())

        return grpc.unary_unary_rpc_method_handler(handle)

    def deliver(self):
        assert self._held
        for request, path in self._held.items():
            with suppress(grpc.RpcError):
                self._channel.unary_unary(path)(request)


@pytest.fixture
def gateway(address):
    with grpc.insecure_channel(address) as channel, ThreadPoolExecutor(4) as pool:
        server = grpc.server(pool, [gateway := Gateway(channel)])
        gateway.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        yield gateway
        server.stop(0).wait()


@pytest.mark.parametrize("on_conflict", ["error", "branch"])
def test_a_write_that_got_no_answer_neither_fails_the_next_run_nor_writes_over_it(gateway, config, on_conflict):
    with RemoteSaver(gateway.address, on_conflict=on_conflict, timeout=1.5) as saver:
        graph = chain(saver, reply=says("reply"))
        graph.invoke({"log": ["first"]}, config)
        gateway.holds = "Put"
        with pytest.raises(OutcomeUnknownError):
            graph.invoke({"log": ["lost"]}, config, durability="exit")
        gateway.holds = None
        if on_conflict == "error":  # An unconditional save does its harm later, after the next run's last.
            gateway.before_save = gateway.deliver
        graph.invoke({"log": ["next"]}, config)
        gateway.deliver()
        assert graph.get_state(config).values["log"] == ["first", "reply", "next", "reply"]


def test_a_cleanup_that_got_no_answer_does_not_delete_the_thread_under_the_next_run(gateway, config):
    with RemoteSaver(gateway.address, cleanup=Cleanup(on_finish="clear"), timeout=1.5) as saver:
        graph = chain(saver, reply=says("reply"))
        gateway.holds = "Delete"
        graph.invoke({"log": ["first"]}, config)
        gateway.holds, gateway.before_save = None, gateway.deliver
        assert graph.invoke({"log": ["next"]}, config)["log"][-2:] == ["next", "reply"]
