"""Keeps the classes and the notes of the records around an edit. docs/encoding.md describes both."""

from typing import Any

import ormsgpack

from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.encoder import encode
from checkpointd._encoding.exact import notes
from checkpointd._encoding.extensions import MESSAGE, NOTE, RECORD, SET
from checkpointd._encoding.forms import Typed, record_of
from checkpointd._errors import InvalidArgumentError


def has_note(value: Any) -> bool:
    return isinstance(value, Typed) and bool(value._note or value.language == NOTE)


def renew_note(record: Typed, key: Any) -> None:
    """Without its note, a model would be validated again, and would lose what its fields do not show."""
    _, text, shown = record_of(record).payload
    match note := _unpack(notes.content(text)):
        case [notes.TUPLE | notes.KEYS, *_] | [notes.INSTANCE, _, _, True, *_]:
            pass
        case [notes.OBJECT, _, _, dict(details)] if not _hides(details, key):
            details["unset"] = [name for name in details.get("unset", ()) if name != key]
        case _:
            raise InvalidArgumentError(f"{key} is in an object that keeps more of it than is shown: use a client")
    start = notes.record_start(ormsgpack.packb(note), encode(shown, str(key), Dialect()))
    renewed = notes.split(RECORD, b"".join(start))
    assert renewed
    setattr(record, "_note" if record._note else "type", renewed[0])


def _hides(details: dict[str, Any], key: Any) -> bool:
    names = {*details.get("hidden", ()), *details.get("absent", ())}
    return bool(names & {key, "root"} or details.get("linked") or details.get("partial"))


def check_kept(stored: bytes, value: Any, name: str) -> None:
    """Some records have no form that remembers them, such as an enum whose value is a boolean."""
    if _count(b"".join(encode(value, name, Dialect()))) < _count(stored):
        raise InvalidArgumentError(
            f"{name} holds a value that an edit here would strip of its class, zone or hidden fields: use a client"
        )


def _count(data: bytes) -> int:
    """Counts the records, and the messages whose note holds a field."""
    count, left = 0, [data]

    def visit(code: int, payload: bytes) -> None:
        nonlocal count
        if noted := notes.split(code, payload):
            text, payload = noted
            count += notes.is_current(text, payload) and (code == RECORD or _holds_field(text))
        else:
            count += code == RECORD
        if code in (RECORD, MESSAGE, SET):
            left.append(payload)

    while left:
        ormsgpack.unpackb(left.pop(), ext_hook=visit, option=ormsgpack.OPT_NON_STR_KEYS)
    return count


def _holds_field(text: str) -> bool:
    match _unpack(notes.content(text)):
        case [notes.OBJECT, _, _, dict(details)]:
            return bool(details.get("private") or set(details.get("hidden", ())) - {"tool_calls"})
    return True


def _unpack(note: bytes) -> Any:
    return ormsgpack.unpackb(note, ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS)
