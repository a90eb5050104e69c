"""Receipts: a side effect between the record of its intent and the record of its result."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from checkpointd import _arguments as arguments
from checkpointd._arguments import Id
from checkpointd._encoding.decoder import Decoder
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.encoder import Encoder, encode
from checkpointd._errors import EffectUnknownError, InvalidArgumentError, ReceiptMismatchError
from checkpointd._session.blob import whole_bytes
from checkpointd._session.session import Session
from checkpointd._session.writer import random_id
from checkpointd._transport.drivers import Operation, run, run_async
from checkpointd._v1 import checkpointd_pb2 as pb

P = ParamSpec("P")
T = TypeVar("T")


class Codec(NamedTuple):
    encode_arguments: Callable[[Any], bytes]
    """Arguments are compared with those that any release or language recorded, so they take their portable form."""
    encode_result: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]


_PLAIN = Codec(
    lambda value: Encoder(Dialect()).whole(value),
    lambda value: b"".join(encode(value, "result", Dialect())),
    lambda data: Decoder(Dialect()).decode(data),
)


class Once:
    """The decorator that `once` gives."""

    def __init__(
        self,
        session: Session,
        thread: Id,
        key: str,
        on_unknown: Callable[..., Any] | None,
        codec: Codec = _PLAIN,
        admit: Callable[[bool], Operation[str | None]] | None = None,
    ) -> None:
        """`admit` is told whether the caller blocks. It may refuse the effect, or give the lease id of its run."""
        self._session = session
        self._thread_id = arguments.thread(thread)
        self._key = arguments.text("receipt key", key)
        self._on_unknown = on_unknown
        self._codec = codec
        self._admit = admit

    def __call__(self, effect: Callable[Concatenate[str, P], T]) -> Callable[P, T]:
        signature = inspect.signature(effect)
        is_async = inspect.iscoroutinefunction(effect)
        if inspect.iscoroutinefunction(self._on_unknown) and not is_async:
            raise InvalidArgumentError("on_unknown is async and the effect is not: make both one or the other")
        if (
            not (parameters := list(signature.parameters.values()))
            or parameters[0].kind > inspect.Parameter.POSITIONAL_OR_KEYWORD
        ):
            raise InvalidArgumentError("the effect's first parameter must take the idempotency key")

        def begin(args: Any, kwargs: Any) -> Operation[tuple[pb.Receipt, Callable[..., Any] | None]]:
            # They are recorded by name, so that positional and keyword calls agree, as do other languages.
            named = dict(list(signature.bind("", *args, **kwargs).arguments.items())[1:])
            return self._begin(effect, named or None, blocking=not is_async)

        def blocking(*args: Any, **kwargs: Any) -> Any:
            receipt, attempt = run(begin(args, kwargs))
            if attempt is not None:
                receipt = run(self._finish(receipt, attempt(receipt.idempotency_key, *args, **kwargs)))
            return self._codec.decode(whole_bytes(receipt.result))

        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            receipt, attempt = await run_async(begin(args, kwargs))
            if attempt is not None:
                result = attempt(receipt.idempotency_key, *args, **kwargs)
                receipt = await run_async(
                    self._finish(receipt, await result if inspect.isawaitable(result) else result)
                )
            return self._codec.decode(whole_bytes(receipt.result))

        wrapper: Any = functools.wraps(effect)(awaiting if is_async else blocking)
        wrapper.__signature__ = signature.replace(parameters=parameters[1:])
        return cast(Callable[P, T], wrapper)

    def _begin(
        self, effect: Callable[..., Any], given: Any, *, blocking: bool
    ) -> Operation[tuple[pb.Receipt, Callable[..., Any] | None]]:
        """Gives the receipt, and what to call if it has no result."""
        encoded = self._encode("arguments", self._codec.encode_arguments, given)
        lease_id = (yield from self._admit(blocking)) if self._admit else None
        request = pb.RecordIntentRequest(
            thread_id=self._thread_id,
            request_id=random_id(),
            lease_id=lease_id or self._session.lease_id(self._thread_id),
            key=self._key,
            arguments=encoded,
        )
        response: pb.RecordIntentResponse = yield self._session.connection.call("RecordIntent", request)
        receipt, decode = response.receipt, self._codec.decode
        if response.created:
            return receipt, effect
        # Values are compared, since the order of keys, the language and encryption all change the bytes.
        first = whole_bytes(receipt.arguments) or b"\xc0"
        if first != encoded.data and not _same(decode(first), decode(encoded.data)):
            raise ReceiptMismatchError(
                f"the receipt {self._key[:80]!r} was made with other arguments: give this effect its own key"
            )
        if receipt.HasField("result"):
            return receipt, None
        if self._on_unknown is None:
            raise EffectUnknownError(
                f"an earlier attempt began {self._key[:80]!r}, and its outcome is unknown: ask the other service"
                f" about the idempotency key {receipt.idempotency_key}, in on_unknown",
                receipt.idempotency_key,
            )
        return receipt, self._on_unknown

    def _finish(self, receipt: pb.Receipt, result: Any) -> Operation[pb.Receipt]:
        """The first result stays, and every attempt sees that one."""
        request = pb.RecordResultRequest(
            thread_id=self._thread_id,
            key=self._key,
            idempotency_key=receipt.idempotency_key,
            result=self._encode("result", self._codec.encode_result, result),
        )
        response: pb.RecordResultResponse = yield self._session.connection.call("RecordResult", request)
        return response.receipt

    def _encode(self, name: str, to_bytes: Callable[[Any], bytes], value: Any) -> pb.Value:
        try:
            return pb.Value(data=to_bytes(value))
        except TypeError as error:
            raise InvalidArgumentError(f"the {name} of {self._key[:80]!r} cannot be recorded: {error}") from None


def _same(left: Any, right: Any) -> bool:
    """Compares as `==` does, except that true is not 1, and NaN is itself."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same(value, right[key]) for key, value in left.items())
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(_same, left, right))
    if hasattr(left, "tolist") and hasattr(right, "tolist"):  # Arrays compare item by item.
        return _same(left.tolist(), right.tolist())
    return isinstance(left, bool) == isinstance(right, bool) and bool(
        left == right or (left != left and right != right)
    )
