"""Decides which values need a note, and what is written for them."""

import datetime
import decimal
import enum
import operator
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import ormsgpack

from checkpointd._encoding import classes, extensions, forms, messages, objects, portable
from checkpointd._encoding.dialect import Dialect
from checkpointd._encoding.exact import arrays, keys, models, notes, standard
from checkpointd._encoding.exact.notes import LEAVES, InexactError, Noted
from checkpointd._encoding.extensions import Extension

_WALKED = frozenset({list, tuple, dict, bytearray})
_ALREADY_EXACT = frozenset({datetime.date, uuid.UUID, decimal.Decimal, set, frozenset, forms.Opaque})
_READ_FORMS = (forms.Typed, forms.PlainMessage, messages._Kept)
_TUPLE_NOTE = ormsgpack.packb([notes.TUPLE])
_PICKLE_START = ormsgpack.packb([extensions.LANGUAGE, "pickle", None])[:-1]


class StartOver(BaseException):
    """The describer has changed its mode, and the value must be encoded again. It is no error, so none catches it."""


class Describer:
    """Describes the parts of one value.

    ormsgpack packs plain data without calling us, and changes some of it: tuples, bytearrays and keys. Finding those
    takes a walk in Python, which is slow. So the describer walks plain data only once the encoder has seen a sign of
    them, and then has it start over.
    """

    def __init__(self, dialect: Dialect, pack: Callable[[Any, "Describer"], bytes], outer: "Describer | None" = None):
        """`outer` is given for the content of a note, which no other reader sees and which must be exact."""
        self._dialect = dialect
        self._pack = pack
        self._in_note = self.walks = self._keeps_tuples = outer is not None
        self._open: set[int] = outer._open if outer else set()
        self._pickled: tuple[Any, Any] = (None, None)
        self.losses: list[tuple[Any, str]] = []
        self.has_refused_keys = False
        """Whether a map has keys that MessagePack refuses, so that other readers see them as text."""

    def start_walking(self) -> None:
        self.walks = True
        raise StartOver

    def walked(self, value: Any, *, may_keep_tuples: bool = True) -> Any:
        return self.prepared(value, self._keeps_tuples and may_keep_tuples) if self.walks else value

    def prepared(self, value: Any, keeps_tuples: bool = True) -> Any:
        """Returns the value itself if nothing in it needs a note. It does not look inside objects."""
        kind = type(value)
        if kind not in _WALKED:
            return value
        if kind is bytearray:
            return standard.describe(value, None, self)
        items = value.values() if kind is dict else value
        if not _WALKED.isdisjoint(map(type, items)):
            new = [self.prepared(item, keeps_tuples) if type(item) in _WALKED else item for item in items]
            if any(map(operator.is_not, new, items)):
                value = dict(zip(value, new, strict=True)) if kind is dict else new
        if kind is dict and not {str}.issuperset(map(type, value)) and not all(map(keys.is_plain, value)):
            return self._keyed(value)
        return Noted(_TUPLE_NOTE, value) if kind is tuple and keeps_tuples else value

    def _keyed(self, value: dict[Any, Any]) -> Any:
        shown = keys.portable(list(value))
        self.has_refused_keys |= shown is None
        try:
            return keys.describe(value, shown, self)
        except InexactError as error:
            self.lose(next(key for key in value if not keys.is_plain(key)), str(error))
            return value

    def describe(self, value: Any) -> Any:
        """Returns what is written for a value that is not plain: an extension, a plain value, or either with a note."""
        kind = type(value)
        if kind in _ALREADY_EXACT or (kind is datetime.datetime and _has_plain_offset(value)):
            return portable.describe(value, self._dialect)
        if described := self._dialect.describe(value):
            return self.refined(value, described)
        if isinstance(value, _READ_FORMS):
            described = portable.describe(value, self._dialect)
            return self.refined(value, described) if type(described) is Extension else self.walked(described)
        try:
            return self.inside(value, partial(self._describe, value))
        except (InexactError, LookupError) as error:
            self.lose(value, str(error))
            return portable.describe(value, self._dialect)

    def refined(self, value: Any, described: Extension, *, may_keep_tuples: bool = True) -> Any:
        """Adds the notes that a message, or a record of the runtime's own, needs."""
        payload = self.walked(described.payload, may_keep_tuples=may_keep_tuples)
        is_message = described.code == extensions.MESSAGE and objects.is_model(type(value))
        if is_message and payload.get("type") == [extensions.LANGUAGE, classes.name_of(type(value))]:
            return self.inside(value, partial(models.describe_message, value, payload, self))
        return Extension(described.code, payload)

    def _describe(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, enum.Enum):
            return self._member(value)
        if models.handles(kind):
            return models.describe(value, self._portable(value, is_required=True).payload[2], self)
        family = arrays if arrays.handles(kind) else standard if standard.handles(kind) else None
        shown = None if family and self._in_note else self._portable(value, is_required=not family)
        is_pickle = _is_pickle(shown)
        # LangGraph's serializer pickles the whole of a value that holds one of these, and so keeps its tuples.
        if not self._keeps_tuples and (is_pickle or (self._dialect.pickles and isinstance(value, float))):
            self._keeps_tuples, self._pickled = True, (value, shown)
            self.start_walking()
        if not family or is_pickle:
            return shown
        try:
            return family.describe(value, shown, self)
        except (InexactError, LookupError):
            if pickled := self._in_note and self.pickled(value):
                return portable.describe(pickled, self._dialect)
            raise

    def _portable(self, value: Any, *, is_required: bool) -> Any:
        if value is self._pickled[0]:
            return self._pickled[1]
        try:
            return portable.describe(value, self._dialect)
        except TypeError:
            if is_required:
                raise
            return None

    def _member(self, member: enum.Enum) -> Any:
        reference = classes.reference(type(member))
        shown = portable.describe(member, self._dialect)
        if type(member.value) in LEAVES:
            return shown
        try:
            self.noted([member.value], None)
        except InexactError:
            shown.payload[2] = member.name
        return self.noted([notes.MEMBER, reference, member.name], shown)

    def noted(self, note: list[Any], shown: Any) -> Noted:
        inner = Describer(self._dialect, self._pack, self)
        try:
            return Noted(self._pack(inner.prepared(note), inner), shown)
        except InexactError:
            raise
        except Exception as error:  # A serializer can raise anything, and the portable form may still do.
            if pickled := isinstance(error, TypeError) and self.pickled(note):
                return Noted(self._pack(pickled, inner), shown)
            raise InexactError(f"a part of it cannot be stored ({type(error).__name__})") from None

    def pickled(self, value: Any) -> forms.Opaque | None:
        """Returns the value as a pickle, if that is how the serializer stores it."""
        with suppress(Exception):
            if self._dialect.pickles and (opaque := self._dialect.serialize(value)).format == "pickle":
                return opaque
        return None

    def inside(self, value: Any, describe: Callable[[], Any]) -> Any:
        if id(value) in self._open:
            raise InexactError("it refers to itself")
        self._open.add(id(value))
        try:
            return describe()
        finally:
            self._open.discard(id(value))

    def lose(self, value: Any, reason: str) -> None:
        if self._in_note:
            raise InexactError(reason)
        self.losses.append((value, reason))


def _has_plain_offset(moment: datetime.datetime) -> bool:
    """Tells whether ISO 8601 text holds all of it."""
    zone: Any = moment.tzinfo
    return not moment.fold and (zone is None or (type(zone) is datetime.timezone and len(zone.__reduce__()[1]) == 1))


def _is_pickle(shown: Any) -> bool:
    return type(shown) is Extension and shown.code == extensions.OPAQUE and shown.payload.startswith(_PICKLE_START)
