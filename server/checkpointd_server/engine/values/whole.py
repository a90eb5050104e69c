"""Whole values: the `data` and `json` forms of the contract's Value."""

import msgspec

from checkpointd._v1 import checkpointd_pb2 as pb

_JSON = 9
_EXTENSION_HEADER_BYTES = {0xD4: 2, 0xD5: 2, 0xD6: 2, 0xD7: 2, 0xD8: 2, 0xC7: 3, 0xC8: 4, 0xC9: 6}


def to_bytes(value: pb.Value) -> bytes:
    return msgspec.msgpack.encode(msgspec.msgpack.Ext(_JSON, value.json.encode())) if value.json else value.data


def json_of(data: bytes) -> bytes | None:
    """The text, if the value is the JSON extension."""
    size = _EXTENSION_HEADER_BYTES.get(data[0]) if data else None
    return data[size:] if size and len(data) > size and data[size - 1] == _JSON else None


def fill(value: pb.Value, data: bytes) -> None:
    try:
        if text := json_of(data):
            value.json = text.decode()
            return
    except UnicodeDecodeError:
        pass
    value.data = data
