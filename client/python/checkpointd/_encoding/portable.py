"""The portable form of a value that is not plain data: what every language, and every release, can read of it."""

import datetime
import decimal
import uuid
from typing import Any

import ormsgpack

from checkpointd._encoding import extensions, forms, objects
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.extensions import Extension
from checkpointd._encoding.forms import Opaque, Typed

_PLAIN_BASES: tuple[Any, ...] = (dict, list, float)


def describe(value: Any, dialect: Dialect) -> Any:
    """Returns an extension or a plain value. Raises `TypeError` if the value has no portable form."""
    kind = type(value)
    if described := dialect.describe(value):
        return described
    if kind is datetime.datetime or kind is datetime.date:
        code = extensions.DATETIME if kind is datetime.datetime else extensions.DATE
        return Extension(code, value.isoformat().encode())
    if kind is uuid.UUID:
        return Extension(extensions.UUID, value.bytes)
    if kind is decimal.Decimal:
        return Extension(extensions.DECIMAL, str(value).encode())
    if kind is set:
        # Text hashes differently in each process, and the same set should give the same bytes.
        return Extension(extensions.SET, sorted(value) if all(type(item) is str for item in value) else list(value))
    if kind is forms.PlainMessage:
        return Extension(extensions.MESSAGE, dict(value))
    if isinstance(value, Typed):
        return forms.record_of(value)
    if kind is not Opaque:
        if record := objects.describe(value, pickles=dialect.pickles):
            return Extension(extensions.RECORD, [extensions.LANGUAGE, *record])
        if isinstance(value, str):
            return str.__str__(value)
        for plain in _PLAIN_BASES:
            if isinstance(value, plain):
                return plain(value)
        if isinstance(value, int) and int(value) in extensions.INTEGERS:
            return int(value)
        if isinstance(value, BaseException):
            return repr(value)
        value = dialect.serialize(value)
    if not value.language:  # It was read from an extension that this release does not know.
        return Extension(int(value.format), value.data)
    return Extension(extensions.OPAQUE, ormsgpack.packb([value.language, value.format, value.data]))
