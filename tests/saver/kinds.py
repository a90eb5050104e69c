"""Generates values of every kind that Python programs keep in their state, and tells whether two are the same.

Release 0.1.0 imports this module too, so it uses nothing of checkpointd.
"""

import array
import collections
import copyreg
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import functools
import ipaddress
import pathlib
import random
import re
import time
import types
import uuid
import zoneinfo
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
import pydantic
from langchain_core import messages as m
from langchain_core.documents import Document

T = TypeVar("T")
OSLO = zoneinfo.ZoneInfo("Europe/Oslo")


def subclass(base):
    name = f"My{base.__name__.title()}"
    return globals().setdefault(name, type(name, (base,), {"__module__": __name__}))


def tagged(base, *arguments):
    value = subclass(base)(*arguments)
    value.tag = ("tag", 1)
    return value


class Colour(enum.StrEnum):
    RED = "red"


class Level(enum.IntEnum):
    LOW = 1


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Mode(enum.IntFlag):
    FAST = 1


class Shape(enum.Enum):
    DOT = (0, (0, 1))
    SOME = frozenset({1})
    SIZED = {"size": (1, 2)}  # noqa: RUF012
    NOTHING = None


class Point(NamedTuple):
    x: Any
    y: Any = 0


class Doubled(collections.namedtuple("Doubled", "once other")):
    def __new__(cls, once, other):
        return super().__new__(cls, once * 2, other)

    def __reduce__(self):
        return tuple.__new__, (Doubled, tuple(self))


class Shouting(dict):
    __slots__ = ("volume",)

    def __init__(self, volume):
        self.volume = volume

    def __reduce__(self):
        return Shouting, (self.volume,), None, None, iter(self.items())


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    content: Any


@dataclasses.dataclass(kw_only=True)
class Late(Generic[T]):
    content: T
    count: int = dataclasses.field(init=False, default=0)
    never_set: int = dataclasses.field(init=False, repr=False, compare=False)


@dataclasses.dataclass
class Priced:
    content: Any
    cents: int
    rate: dataclasses.InitVar[int]

    def __post_init__(self, rate):
        self.cents *= rate
        self.history = [(rate, self.cents)]


@pydantic.dataclasses.dataclass
class Checked:
    content: Any
    path: Annotated[str, pydantic.AfterValidator(lambda name: f"files/{name}")]


class Query(pydantic.BaseModel):
    content: Any = None
    max_rows: int = pydantic.Field(10, alias="maxRows")
    first: str = pydantic.Field("", validation_alias=pydantic.AliasPath("names", 0))


class Upload(pydantic.BaseModel):
    content: Any = None
    path: Annotated[str, pydantic.AfterValidator(lambda name: f"files/{name}")]
    version: int = 0

    @pydantic.model_validator(mode="after")
    def count(self):
        self.version += 1
        return self


class Private(pydantic.BaseModel, extra="allow"):
    left_out: Any = pydantic.Field(None, exclude=True)
    when: dt.date = dt.date(2026, 3, 1)
    _kept: Any = pydantic.PrivateAttr(None)

    @pydantic.field_serializer("when")
    def year(self, when):
        return when.year

    @pydantic.computed_field
    def double(self) -> int:
        return 2

    @functools.cached_property
    def cached(self):
        return (1, 2)


class Key(pydantic.BaseModel, frozen=True):
    content: Any


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]
    content: Any = None


class Tags(pydantic.RootModel[Any]):
    _seen: int = 0


class Line(pydantic.BaseModel):
    product: str = "tea"


# Pickle finds a generic model only if it was made at module level.
INT_PAGE, LINE_PAGE, MAP_PAGE = Page[int], Page[Line], Page[dict[str, Literal["a"] | None]]


class Gift(Line):
    content: Any


class Order(pydantic.BaseModel, strict=True):
    lines: list[Line]
    by_name: dict[str, Upload | Line] = {}
    pair: tuple[int, Frozen] | None = None
    keys: set[Key] = set()


class Contact(pydantic.BaseModel):
    site: pydantic.HttpUrl
    since: dt.datetime
    token: pydantic.SecretStr


class Flat(pydantic.BaseModel):
    content: Any

    @pydantic.model_serializer
    def as_text(self):
        return "flat"


class Thought(m.BaseMessage):
    type: str = "thought"
    role: str | None = None


class Signed(m.AIMessage):
    by: Annotated[str, pydantic.AfterValidator(lambda name: f"Dr {name}")] = ""
    payload: Any = None
    _draft: Any = None


class RefusedError(ValueError):
    pass


def changed(value, **attributes):
    for name, item in attributes.items():
        setattr(value, name, item)
    return value


def used(value):
    assert value.cached
    return value


def filled(mapping, **items):
    mapping.update(items)
    return mapping


def tree():
    return collections.defaultdict(tree)


for base in (
    *(str, bytes, bytearray, int, float, complex, tuple, list, dict, set, frozenset, decimal.Decimal, uuid.UUID),
    *(fractions.Fraction, dt.datetime, dt.date, dt.timedelta, collections.deque, collections.OrderedDict, np.ndarray),
):
    subclass(base)

HASHABLE = [
    *(None, True, 0, -1, 2**64 - 1, 2**64, -(10**25), 1.5, -0.0, float("inf"), "", "text", "Łódź", b"", b"\xc4"),
    *(1 + 2j, fractions.Fraction(1, 3), decimal.Decimal("12.50"), uuid.UUID(int=7), str(uuid.UUID(int=7))),
    *(dt.date(2026, 3, 1), dt.datetime(2026, 3, 1, 9), dt.datetime(2026, 3, 1, tzinfo=dt.UTC), dt.timedelta(1, 2, 3)),
    *(dt.datetime(2026, 10, 25, 2, 30, tzinfo=OSLO, fold=1), dt.time(9), dt.time(9, tzinfo=dt.UTC), OSLO, dt.UTC),
    *(dt.datetime(2026, 3, 1, tzinfo=dt.timezone(dt.timedelta(hours=1), "CET")), range(1, 9, 2), time.gmtime(0)),
    *(pathlib.Path("/a/b"), pathlib.PureWindowsPath("c:/a"), ipaddress.ip_network("10.0.0.0/8"), re.compile("a", re.I)),
    *(Colour.RED, Level.LOW, Access.READ | Access.WRITE, Access(0), Mode(5), *Shape),
    *(tagged(str, "a"), tagged(bytes, b"a"), tagged(int, 3), tagged(int, 10**25), tagged(float, 2.5)),
    *(tagged(complex, 1j), subclass(decimal.Decimal)("1.5"), subclass(uuid.UUID)(int=8)),
    *(subclass(dt.datetime)(2026, 3, 2, 1), subclass(dt.date)(2026, 3, 3), subclass(dt.timedelta)(4)),
    *(subclass(fractions.Fraction)(1, 7), np.int64(6), np.float32(0.25), np.float64(7.5), np.bool_(False)),
    *(np.str_("np"), np.str_(""), np.bytes_(b"np"), np.complex64(2j), np.datetime64("2020-01-01"), np.uint8(200)),
]
CALL = {"name": "search", "args": {"query": "tides"}, "id": "c1", "type": "tool_call"}
LEAVES = [
    *HASHABLE,
    *(float("nan"), 7**6000, "long " * 1000, bytearray(b"ab"), tagged(bytearray, b"ab"), slice(1, None, 2)),
    *(array.array("h", [1, 2]), collections.Counter("aab"), collections.UserString("a"), tree()),
    *(ValueError("no"), changed(RefusedError("no", 2), code=7), FileNotFoundError(2, "gone", "a.txt")),
    *(np.arange(6).reshape(2, 3), np.asfortranarray(np.ones((2, 3), "f2")), np.arange(9)[::2], np.array(1.5)),
    *(np.zeros((0, 2)), np.array(["a", "bc"]), np.array(["2020-01-01"], "M8[D]"), np.array([1, "a", (1,)], object)),
    *(np.array([(1, 2.5)], [("a", ">i4"), ("b", "f8")]), np.ma.masked_array([1, 2], [True, False], fill_value=9)),
    *(np.arange(3).view(subclass(np.ndarray)), Line(), Line.model_construct(product=1), Query(names=["ada"])),
    Contact(site="https://example.org/a", since="2026-03-01T09:00:00+01:00", token="hush"),
    *(m.HumanMessage("hi", id="h"), m.AIMessage("", id="a", tool_calls=[CALL]), m.RemoveMessage("gone")),
    *(m.ChatMessage("hi", id="c", role="user"), m.ChatMessage("hi", id="c", role="critic"), Thought("hm", id="t")),
    m.AIMessageChunk("", id="a", tool_call_chunks=[{"name": "f", "args": "{", "id": "c", "index": 0}]),
    *(m.FunctionMessage("hi", id="f", name="f"), Order(lines=[Line()])),
]
HASHABLE_HOLDERS = [
    *(lambda a, b: (a, b), lambda a, b: frozenset([a, b]), Point, lambda a, b: Doubled(1, a)),
    *(lambda a, b: Frozen(a), lambda a, b: Key(content=a), lambda a, b: tagged(tuple, [a, b])),
    lambda a, b: tagged(frozenset, [a]),
]
HOLDERS = [
    *(lambda a, b, k: [a, b], lambda a, b, k: (a, b), lambda a, b, k: {"a": a, "b": b}, lambda a, b, k: {k: a, 1: b}),
    *(lambda a, b, k: {k, "other"}, lambda a, b, k: tagged(set, [k]), lambda a, b, k: tagged(list, [a, b])),
    *(lambda a, b, k: tagged(dict, {k: a}), lambda a, b, k: filled(Shouting(11), a=a)),
    *(lambda a, b, k: collections.OrderedDict([("z", a), (k, b)]), lambda a, b, k: collections.deque([a, b])),
    *(lambda a, b, k: collections.deque([a], 3), lambda a, b, k: tagged(collections.deque, [a], 2)),
    *(lambda a, b, k: collections.defaultdict(list, {k: a}), lambda a, b, k: tagged(collections.OrderedDict, {"a": a})),
    *(lambda a, b, k: collections.ChainMap({"a": a}, {k: b}), lambda a, b, k: collections.UserDict({k: a})),
    *(lambda a, b, k: collections.UserList([a]), lambda a, b, k: types.SimpleNamespace(a=a)),
    *(lambda a, b, k: Point(a, b), lambda a, b, k: Frozen(a), lambda a, b, k: changed(Late(content=a), count=2)),
    *(lambda a, b, k: Priced(a, 3, rate=100), lambda a, b, k: Checked(a, "a.pdf")),
    *(lambda a, b, k: Query(content=a, maxRows=99), lambda a, b, k: Upload(content=a, path="a.pdf")),
    *(lambda a, b, k: changed(Private(left_out=a, more=b), _kept=k), lambda a, b, k: used(Private())),
    *(lambda a, b, k: Page[int](items=[1], content=a), lambda a, b, k: Page[Line](items=[Line(), Gift(content=a)])),
    lambda a, b, k: Page[dict[str, Literal["a"] | None]](items=[{"k": "a"}], content=a),
    *(lambda a, b, k: changed(Tags(a), _seen=1), lambda a, b, k: Flat(content=a)),
    lambda a, b, k: Order(lines=[Line()], by_name={"u": Upload(content=a, path="b")}, pair=(1, Frozen(b))),
    *(lambda a, b, k: Order(lines=[], keys={Key(content=k)}), lambda a, b, k: Document("text", metadata={"a": a})),
    lambda a, b, k: m.ToolMessage("ok", id="t", tool_call_id="c", artifact=[a]),
    lambda a, b, k: m.HumanMessage("", id="h", more=a),
    lambda a, b, k: changed(Signed("hi", id="s", by="Who", payload=a, tool_calls=[CALL]), _draft=b),
]


def hashable(rng, depth):
    if not depth or rng.random() < 0.6:
        return rng.choice(HASHABLE)
    return rng.choice(HASHABLE_HOLDERS)(hashable(rng, depth - 1), hashable(rng, depth - 1))


def nested(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(LEAVES) if rng.random() < 0.8 else hashable(rng, 2)
    return rng.choice(HOLDERS)(nested(rng, depth - 1), nested(rng, depth - 1), hashable(rng, 2))


def values(seed, count):
    """Gives each kind once, and then `count` random nestings of them."""
    rng = random.Random(seed)
    alone = [*LEAVES, *({key: 1} for key in HASHABLE), *(holder((1, 2), "b", Colour.RED) for holder in HOLDERS)]
    return alone + [nested(rng, rng.randint(1, 4)) for _ in range(count)]


USUAL_MESSAGES = (m.HumanMessage, m.AIMessage, m.SystemMessage, m.ToolMessage, m.RemoveMessage, m.ChatMessage)


def anatomy(value, loose=True):
    """Returns all that pickle would store of a value, apart from which of its parts are one object.

    It allows for the documented conversions. While `loose`, which ends at the first object, a tuple is a list. The
    usual messages do not keep which of their fields were set.
    """
    kind = type(value)
    if kind.__module__.startswith("checkpointd") and isinstance(value, dict | list | str | set):
        value = (kind := kind.__bases__[-1])(value)
    if kind in (type(None), bool, float, str, bytes, bytearray, zoneinfo.ZoneInfo) or isinstance(value, enum.Enum):
        return f"{kind.__name__} {value!r}"
    if kind is int:
        return hex(value)
    if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
        return value.__qualname__
    if kind in (list, tuple):
        return ["list" if loose else kind.__name__, *(anatomy(item, loose) for item in value)]
    if kind is dict:
        return ["dict", *([anatomy(key, False), anatomy(item, loose)] for key, item in value.items())]
    if isinstance(value, set | frozenset):
        members = sorted(repr(anatomy(item, False)) for item in value)
        return [kind.__name__, members, anatomy(getattr(value, "__dict__", None), False)]
    if kind in USUAL_MESSAGES and not value.model_extra:
        return [kind.__name__, anatomy(dict(sorted(vars(value).items())))]
    if isinstance(value, np.ndarray):
        return [kind.__name__, anatomy(value.__reduce__()[2], False)]
    maker, *parts = copyreg.dispatch_table.get(kind, lambda one: one.__reduce_ex__(4))(value)
    parts = [list(part) if hasattr(part, "__next__") else part for part in parts]
    if len(parts) > 1 and type(parts[1]) is dict:
        parts[1] = dict(sorted(parts[1].items()))
    return [kind.__name__, anatomy(maker), *(anatomy(part, False) for part in parts)]
