"""The server's limit on a checkpoint's size, so that a client does not prepare and send what would be refused."""

import math
from collections.abc import Iterable
from itertools import islice

from checkpointd._errors import CheckpointdError, LimitExceededError
from checkpointd._transport.connection import Connection
from checkpointd._transport.drivers import Operation
from checkpointd._transport.statuses import needs_newer_server
from checkpointd._v1 import checkpointd_pb2 as pb

_ITEMS_AT_A_GLANCE = 50


class SizeLimit:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.known: float = 1 << 20
        """Up to this size the server need not be asked. A small value is cheap to send and have refused."""

    def check(self, size: int) -> Operation[None]:
        """The server is asked again before each refusal, because its operator may have raised the limit since."""
        if size <= self.known:
            return
        try:
            info: pb.GetServerInfoResponse = yield self._connection.call("GetServerInfo", pb.GetServerInfoRequest())
        except CheckpointdError as error:
            if not needs_newer_server(error):
                raise
            self.known = math.inf
            return
        self.known = most = info.max_checkpoint_bytes
        if size > most:
            raise LimitExceededError(
                f"checkpoint size: at least {size:,} bytes is over the limit of {most:,}."
                " Keep large data outside the state, or raise the server's --max-checkpoint-size.",
                "checkpoint size",
                most,
            )


def size_at_a_glance(values: Iterable[object]) -> int:
    """Gives a lower bound of the encoded size. It looks at few items, and in a list at the newest, so it is cheap."""
    size, items = 0, list(values)
    for item in islice(items, _ITEMS_AT_A_GLANCE):  # The list grows meanwhile.
        if type(item) is str or type(item) is bytes:
            size += len(item)
        elif type(item) is list or type(item) is tuple:
            items += item[-2:]
        elif type(item) is dict and len(item) < _ITEMS_AT_A_GLANCE:
            items += item.values()
    return size
