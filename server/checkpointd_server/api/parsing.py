"""Bytes to a request. Two bytes on the wire can become a hundred in memory, so large ones are counted first."""

from functools import cache
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message

from checkpointd_server.errors import InvalidArgumentError, LimitExceededError

M = TypeVar("M", bound=Message)

MAX_FIELDS = 2_000_000
_MESSAGE_FIELDS = 4
"""What a nested message counts for."""
_UNCOUNTED_BYTES = 2 * MAX_FIELDS // _MESSAGE_FIELDS
_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5


def parse(kind: type[M], data: bytes) -> M:
    try:
        if len(data) > _UNCOUNTED_BYTES and (fields := _count(kind.DESCRIPTOR, data, 0, len(data), 0)) > MAX_FIELDS:
            raise LimitExceededError("fields in one request", fields, MAX_FIELDS, "or more")
        return kind.FromString(data)
    except (DecodeError, IndexError):
        raise InvalidArgumentError(f"the request is not a valid {kind.__name__}") from None


@cache
def _nested(descriptor: Any) -> dict[int, Any]:
    return {field.number: field.message_type for field in descriptor.fields if field.message_type}


def _count(descriptor: Any, data: bytes, at: int, end: int, count: int) -> int:
    """Stops once over the limit. No message of the contract holds itself, so the recursion is shallow."""
    nested = _nested(descriptor)
    while at < end and count <= MAX_FIELDS:
        tag, at = (data[at], at + 1) if data[at] < 128 else _varint(data, at)
        count, form = count + 1, tag & 7
        if form in (_VARINT, _DELIMITED):
            number, at = (data[at], at + 1) if data[at] < 128 else _varint(data, at)
            if form == _DELIMITED:
                if inner := nested.get(tag >> 3):
                    count = _count(inner, data, at, at + number, count + _MESSAGE_FIELDS - 1)
                at += number
        elif form in (_FIXED_64, _FIXED_32):
            at += 8 if form == _FIXED_64 else 4
        else:
            raise DecodeError
    return count


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for size in range(10):
        number |= (data[at + size] & 127) << 7 * size
        if data[at + size] < 128:
            return number, at + size + 1
    raise DecodeError
