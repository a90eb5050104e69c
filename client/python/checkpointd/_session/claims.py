"""Claims: of several callers who act on one state of a thread, the server lets one through."""

from collections.abc import Callable
from contextlib import suppress

from checkpointd._errors import CheckpointdError, OutcomeUnknownError
from checkpointd._session.leases import RELEASE_SECONDS
from checkpointd._session.session import Session
from checkpointd._transport.drivers import Operation, spawn
from checkpointd._v1 import checkpointd_pb2 as pb

_RENEW_SECONDS = 2.0


class Claim:
    def __init__(self, session: Session, thread_id: str, writer_id: str) -> None:
        self._session = session
        self._thread_id = thread_id
        self._writer_id = writer_id
        self._is_released = False

    def acquire(self, revision: int, is_needed: Callable[[], bool]) -> Operation[None]:
        """Takes the claim, and keeps it alive in the background until it is released or no longer needed."""
        request = pb.AcquireClaimRequest(
            thread_id=self._thread_id, writer_id=self._writer_id, expected_revision=revision
        )
        call = self._session.connection.call("AcquireClaim", request)
        try:
            yield call
        except BaseException as error:
            if isinstance(error, OutcomeUnknownError) or not isinstance(error, CheckpointdError):
                call.add_done_callback(lambda _: spawn(self.release()))  # The server may yet grant it.
            raise
        spawn(self._keep(is_needed))

    def _keep(self, is_needed: Callable[[], bool]) -> Operation[None]:
        """No renewal waits for the one before, so that one that hangs does not lose the claim.

        A claim that is lost all the same needs no handling here, since the server then refuses the writer.
        """
        renewal = pb.AcquireClaimRequest(thread_id=self._thread_id, writer_id=self._writer_id, renew=True)
        yield _RENEW_SECONDS
        while not self._is_released and is_needed():
            self._session.connection.call("AcquireClaim", renewal, 2 * _RENEW_SECONDS)
            yield _RENEW_SECONDS
        yield from self.release()

    def release(self) -> Operation[None]:
        """Ends the claim once the writes in flight have landed. If that fails, the claim runs out by itself."""
        if self._is_released:
            return
        connection = self._session.connection
        request = pb.ReleaseClaimRequest(thread_id=self._thread_id, writer_id=self._writer_id)
        yield from self._session.outbox.flush(self._thread_id)
        with suppress(CheckpointdError):
            yield connection.call("ReleaseClaim", request, min(RELEASE_SECONDS, connection.timeout))
        self._is_released = True
