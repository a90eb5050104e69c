"""A two-way gRPC stream of bytes that one thread reads, and any thread but the main one writes.

grpcio's public stream passes each message between three threads of its own, which costs a small call
as much as the server's work does. So this uses the layer below it, whose names are private. Where that
layer is not as expected, or a program has wrapped its channels, there is no stream.
"""

import importlib
import threading
from collections.abc import Callable
from typing import Any

import grpc

_STARTED, _SENT, _RECEIVED, _ENDED = range(4)
_CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


class NoStreamError(Exception):
    pass


class Stream:
    """Call `read` once: a channel cannot close until its streams have been read to their end."""

    def __init__(self, channel: grpc.Channel, path: str, metadata: tuple[tuple[str, str], ...]) -> None:
        try:
            core: Any = importlib.import_module("grpc._cython.cygrpc")
            self._sending, self._receiving = core.SendMessageOperation, core.ReceiveMessageOperation
            self._cancelled = core.StatusCode.cancelled
            batches = (
                ((core.SendInitialMetadataOperation(metadata, 0),), _STARTED),
                ((core.ReceiveInitialMetadataOperation(0),), _STARTED),
                ((self._receiving(0),), _RECEIVED),
                ((core.ReceiveStatusOnClientOperation(0),), _ENDED),
            )
            flags = core.PropagationConstants.GRPC_PROPAGATE_DEFAULTS
            start = vars(channel)["_channel"].segregated_call
            self._call = start(flags, path.encode(), None, None, metadata, None, batches)
        except (ImportError, AttributeError, LookupError, TypeError) as error:
            raise NoStreamError from error
        self._channel = channel
        """The channel must stay alive: its finalizer waits for our threads, which a program's exit cuts off."""
        self._lock = threading.Lock()
        self._due = len(batches)
        """This counts the batches that have yet to end. gRPC frees the call with the last of them."""

    def send(self, data: bytes) -> None:
        """The next one must wait until `read` reports this one as sent."""
        self._operate(self._sending(data, 0), _SENT)

    def cancel(self) -> None:
        self._call.cancel(self._cancelled, "the stream was given up")

    def read(self, sent: Callable[[], None], received: Callable[[bytes], None]) -> tuple[str, str]:
        """Blocks until the stream has ended, and gives its status code and text. What a callback raises ends it."""
        code = reason = failure = ""
        while self._due:
            event = self._call.next_event()
            with self._lock:
                self._due -= 1
            try:
                if event.tag == _RECEIVED and (data := event.batch_operations[0].message()) is not None:
                    self._operate(self._receiving(0), _RECEIVED)
                    received(data)
                elif event.tag == _SENT and event.success:
                    sent()
                elif event.tag == _ENDED:
                    status = event.batch_operations[0]
                    code, reason = _CODE_NAMES.get(status.code(), "UNKNOWN"), status.details()
            except Exception as error:
                failure = repr(error)
                self.cancel()
        return code, failure or reason or "the server ended the stream"

    def _operate(self, operation: object, tag: int) -> None:
        with self._lock:
            self._due += self._call.operate((operation,), tag)
