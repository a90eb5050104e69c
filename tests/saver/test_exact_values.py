"""A value comes back equal and of its own type. Pickle is the judge of what that means: see `kinds.anatomy`."""

import collections
import dataclasses
import datetime as dt
import fractions
import importlib
import io
import logging
import pickle
import random
import subprocess
import sys
import tarfile
import textwrap
import threading
import uuid
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import ormsgpack
import pydantic
import pytest
from langchain_core import messages as m
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph

from checkpointd._encoding import extensions
from checkpointd._encoding.exact import notes
from checkpointd._session.blob import Blob
from checkpointd.langgraph._values import ValueMemo, Values
from tests.saver import kinds
from tests.saver.graphs import put, values_at
from tests.saver.kinds import anatomy

ROOT = Path(__file__).parents[2]
PICKLING = JsonPlusSerializer(pickle_fallback=True)
with_and_without_pickle = pytest.mark.parametrize("pickles", [False, True], ids=["portable", "pickle_fallback"])
needs_allow_list = pytest.mark.skipif(
    not hasattr(JsonPlusSerializer, "with_msgpack_allowlist"), reason="this LangGraph has no allow-list"
)
pytestmark = pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")


class Box(TypedDict):
    value: Any


@pytest.fixture
def through(new_saver):
    """Runs a graph on a value, and reads the value in a saver with nothing cached."""

    def graph(**options):
        builder = StateGraph(Box).add_node("rest", lambda _: {}).add_edge(START, "rest")
        return builder.compile(checkpointer=new_saver(**options))

    def through(value, between=lambda: None, **options):
        config = {"configurable": {"thread_id": str(uuid.uuid4())}}
        graph(**options).invoke({"value": value}, config)
        between()
        return graph(**options).get_state(config).values["value"]

    return through


@pytest.fixture
def warnings(caplog):
    caplog.set_level(logging.WARNING, "checkpointd")
    return lambda: [record.getMessage() for record in caplog.records if record.name == "checkpointd"]


@with_and_without_pickle
def test_generated_values_come_back_as_pickle_gives_them(new_saver, config, pickles, warnings):
    serde = JsonPlusSerializer(pickle_fallback=pickles)
    values = {str(n): value for n, value in enumerate(kinds.values(seed=pickles, count=600))}
    expected = {key: anatomy(value) for key, value in values.items()}
    saved = put(writer := new_saver(serde=serde), config, values)
    writer.put_writes(saved, list(values.items())[-100:], "task")

    found = new_saver(serde=serde).get_tuple(config)

    for key, value in [*found.checkpoint["channel_values"].items(), *(write[1:] for write in found.pending_writes)]:
        assert anatomy(value) == expected[key]
    assert (len(found.checkpoint["channel_values"]), len(found.pending_writes)) == (len(values), 100)
    assert {key: anatomy(value) for key, value in values.items()} == expected, "saving changed a value"
    assert warnings() == []


def test_long_lists_of_generated_values_are_cut_and_come_back(new_saver, config):
    values = kinds.values(seed=2, count=100)
    state = {"list": values, "ordered": collections.OrderedDict(enumerate(values)), "model": kinds.Key(content=values)}
    put(new_saver(), config, state)

    found = values_at(new_saver(), config)

    for key, value in state.items():
        assert anatomy(found[key]) == anatomy(value)


ORDINARY = {
    "aliased field": kinds.Query(maxRows=99),
    "validated field": kinds.Upload(path="a.pdf"),
    "message with no role": [kinds.Thought("hm", id="m")],
    "bounded deque": collections.deque("abc", maxlen=3),
    "NumPy scalar": np.arange(4).sum(),
    "large integer": 10**25,
}


@pytest.mark.parametrize("value", ORDINARY.values(), ids=ORDINARY)
def test_a_graph_gets_its_value_back(through, value):
    found = through(value)
    assert (type(found), repr(found)) == (type(value), repr(value))


@pytest.mark.parametrize("pickled", [fractions.Fraction(1, 3), 10**25, np.float64(1), {frozenset("a"): 1}], ids=repr)
def test_a_tuple_stays_one_where_the_stock_serializer_would_pickle_it(through, pickled):
    value = {"share": pickled, "pair": (1, 2), "deeper": [(3,)]}
    assert anatomy(through(value, serde=PICKLING), loose=False) == anatomy(value, loose=False)
    assert through({"pair": (1, 2)}, serde=PICKLING) == {"pair": [1, 2]}


def test_a_value_that_holds_itself_is_pickled_if_the_serializer_may(through):
    value = [1]
    value.append(value)
    found = through({"cycle": value}, serde=PICKLING)["cycle"]
    assert found[0] == 1 and found[1] is found


def test_a_tasks_error_is_text_as_on_the_stock_savers(saver, config):
    saver.put_writes(put(saver, config, {}), [("__error__", ValueError("no"))], "task")
    assert saver.get_tuple(config).pending_writes == [("task", "__error__", "ValueError('no')")]


def test_an_effects_result_comes_back_exactly(client, thread_id):
    value = collections.OrderedDict({uuid.UUID(int=1): 10**25, "at": dt.datetime(2026, 3, 1, tzinfo=kinds.OSLO)})
    client.put(thread_id, {"value": value})
    results = [client.once(thread_id, "effect")(lambda key: value)() for _ in range(2)]
    assert [anatomy(one) for one in (*results, client.get(thread_id).values["value"])] == [anatomy(value)] * 3


def local_values():
    @dataclasses.dataclass
    class LocalRecord:
        a: int

    class LocalModel(pydantic.BaseModel):
        a: int

    class LocalDict(dict):
        pass

    class LocalText(str):
        pass

    class LocalMessage(m.AIMessage):
        pass

    class LocalMoment(dt.datetime):
        pass

    moment = LocalMoment(2026, 3, 1)
    stock = JsonPlusSerializer()
    return [
        *((LocalRecord(1), {"a": 1}), (LocalModel(a=1), {"a": 1}), (LocalDict(a=1), {"a": 1}), (LocalText("a"), "a")),
        *((collections.defaultdict(lambda: 0, a=1), {"a": 1}), (moment, stock.loads_typed(stock.dumps_typed(moment)))),
        (LocalMessage("hi"), None),
    ]


@pytest.mark.parametrize(("value", "reads_as"), local_values(), ids=lambda one: type(one).__name__)
def test_a_value_whose_class_has_no_name_reads_as_before_with_one_warning(through, warnings, value, reads_as):
    for _ in range(2):
        found = through({"inner": [value]})["inner"][0]
        assert found.content == "hi" if isinstance(value, m.BaseMessage) else found == reads_as

    (warning,) = warnings()
    assert type(value).__name__ in warning and "['value']['inner'][0]" in warning


class Guarded(pydantic.BaseModel):
    upload: kinds.Upload
    _lock: Any = pydantic.PrivateAttr(default_factory=threading.Lock)
    _count: int = 0


@dataclasses.dataclass
class Node:
    children: list

    def __post_init__(self):
        for child in self.children:
            child.parent = self


@dataclasses.dataclass
class Account:
    name: str

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "password"}


def test_an_attribute_that_cannot_be_stored_is_left_to_the_constructor(through, warnings):
    guarded = kinds.changed(Guarded(upload=kinds.Upload(path="a")), _count=3)

    found, tree = through([guarded, Node([Node([]) for _ in range(20)])])

    assert (found.upload, found._count, found._lock.locked()) == (guarded.upload, 3, False)
    assert [child.parent is tree for child in tree.children] == [True] * 20
    assert ["'_lock'" in warnings()[0], "'parent'" in warnings()[1], len(warnings())] == [True, True, 2]


@dataclasses.dataclass
class Shelf:
    lines: list

    def __post_init__(self):
        self.by_product = {line.product: line for line in self.lines}


def test_an_index_that_the_constructor_makes_still_leads_to_the_objects_own_items(through):
    grown = Shelf([kinds.Line()])
    grown.lines.append(kinds.Line(product="milk"))

    shelf, found = through([Shelf([kinds.Line()]), grown])

    assert shelf.by_product["tea"] is shelf.lines[0]
    assert vars(found) == vars(grown)


def test_an_array_can_be_changed_once_it_is_read(through):
    found = through(np.arange(3))
    found[0] = 5
    assert found.tolist() == [5, 1, 2]


def test_an_attribute_that_a_class_keeps_out_of_pickles_is_not_stored(through):
    found = through(kinds.changed(Account("ada"), password="hush", visits=2))
    assert vars(found) == {"name": "ada", "visits": 2}


def test_a_value_too_deep_for_its_notes_is_still_stored(through, warnings):
    value = expected = 0
    for _ in range(150):
        value, expected = collections.OrderedDict(a=value), {"a": expected}
    assert through(value) == expected
    assert "too deep" in warnings()[0]


BEFORE = """
    import dataclasses, pydantic, typing
    Prefixed = typing.Annotated[str, pydantic.AfterValidator(lambda name: f"files/{name}")]
    class Inner(pydantic.BaseModel):
        size: int
    class Model(pydantic.BaseModel):
        name: str
        inner: Inner
    class Upload(pydantic.BaseModel):
        path: Prefixed
    class Versioned(pydantic.BaseModel):
        version: int = 1
        @pydantic.model_validator(mode="before")
        def upgrade(cls, data):
            return {**data, "version": CURRENT}
    CURRENT = 1
    @dataclasses.dataclass
    class Record:
        name: str
"""
MODEL = "Model(name='ada', inner={'size': 1})"
UPPER = "@pydantic.field_validator('name')\n        def upper(cls, name): return name.upper()"
MOVE = "@pydantic.model_validator(mode='before')\n        def move(cls, data): return {**data, 'name': str(data['inner']['size'])}"  # noqa: E501
CHANGES = {
    "a new field": (MODEL, {"inner: Inner": "inner: Inner\n        tags: list = ['new']"}, {"tags": ["new"]}),
    "a new field inside": (
        MODEL,
        {"size: int": "size: int\n        unit: str = 'm'"},
        {"inner": {"size": 1, "unit": "m"}},
    ),
    "a field of another type": (MODEL, {"size: int": "size: float"}, {"inner": {"size": 1.0}}),
    "a renamed class inside": (MODEL, {"Inner": "Part"}, {"inner": {"size": 1}}),
    "a new field validator": (MODEL, {"inner: Inner": f"inner: Inner\n        {UPPER}"}, {"name": "ADA"}),
    "a new model validator": (MODEL, {"inner: Inner": f"inner: Inner\n        {MOVE}"}, {"name": "1"}),
    "a changed validator": ("Upload(path='a')", {'f"files/{name}"': "name.upper()"}, {"path": "FILES/A"}),
    "a new field beside a validator": (
        "Upload(path='a')",
        {"path: Prefixed": "path: Prefixed\n        size: int = 0"},
        {"path": "files/a", "size": 0},
    ),
    "a new version": ("Versioned()", {"= 1": "= 2"}, {"version": 2}),
    "a dataclass's new field": (
        "Record('a')",
        {"Record:\n        name: str": "Record:\n        name: str\n        n: int = 1"},
        {"n": 1},
    ),
    "nothing but a comment": ("Upload(path='a')", {"class Upload": "# Hello\n    class Upload"}, {"path": "files/a"}),
}


@pytest.mark.parametrize(("source", "edits", "expected"), CHANGES.values(), ids=CHANGES)
def test_a_class_that_has_changed_since_takes_its_old_values(through, tmp_path, monkeypatch, source, edits, expected):
    name = f"deployed_{uuid.uuid4().hex}"
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def deploy(text):
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
        importlib.invalidate_caches()
        sys.modules.pop(name, None)
        return importlib.import_module(name)

    after = BEFORE
    for old, new in edits.items():
        assert old in after
        after = after.replace(old, new)
    value = eval(source, vars(deploy(BEFORE)))

    found = through(value, between=lambda: deploy(after))

    assert type(found) is getattr(sys.modules.pop(name), type(value).__name__)
    fields = vars(found) if dataclasses.is_dataclass(found) else found.model_dump(warnings="error")
    assert repr({key: fields[key] for key in expected}) == repr(expected)


def test_a_plain_client_hands_a_model_on_and_its_edits_are_validated(new_saver, client, config, thread_id):
    put(new_saver(), config, {"kept": kinds.Upload(path="a"), "edited": kinds.Page[kinds.Line](items=[kinds.Line()])})
    values = client.get(thread_id).values
    assert values["kept"] == {"content": None, "path": "files/a", "version": 1}

    values["edited"]["items"].append({"product": "milk"})
    client.put(thread_id, values)

    found = values_at(new_saver(), config)
    assert found["kept"] == kinds.Upload(path="a")
    assert found["edited"].items == [kinds.Line(), kinds.Line(product="milk")]


@needs_allow_list
def test_no_class_is_built_that_the_allow_list_lacks(new_saver, config):
    put(new_saver(), config, {"all": (values := kinds.values(seed=3, count=100))})
    allowed = [(kinds.__name__, name) for name in ("Page", "Order")]
    strict = new_saver(serde=JsonPlusSerializer(allowed_msgpack_modules=allowed))

    class Spy(pickle.Pickler):
        def persistent_id(self, one):
            cls = one if callable(one) else type(one)
            seen.add(f"{getattr(cls, '__module__', '')}:{getattr(cls, '__name__', '')}")

    seen, found = set(), values_at(strict, config)["all"]
    Spy(io.BytesIO()).dump(found)

    # An allowed model still builds the classes that its fields declare.
    ours = {name.split(":")[1].split("[")[0] for name in seen if name.startswith(kinds.__name__)}
    assert (len(found), ours) == (len(values), {"Page", "Order", "Line"})


def forged(note, shown=None):
    noted = notes.extension(notes.Noted(ormsgpack.packb(note), None), ormsgpack.packb(shown))
    return Blob([ormsgpack.packb(noted)])


def test_a_forged_note_runs_nothing_even_if_every_class_is_allowed(tmp_path):
    path = str(tmp_path / "made")
    command, code = f"touch {path}", f"open({path!r}, 'w')"
    forgeries = [
        *([notes.INSTANCE, name, False, False, [command], None] for name in ("os:system", "subprocess:getoutput")),
        [notes.INSTANCE, "subprocess:Popen", False, False, [["touch", path]], None],
        [notes.INSTANCE, "io:FileIO", False, False, [path, "w"], None],
        [notes.OBJECT, "subprocess:Popen", [b"", b""], {"hidden": {"args": command}}],
        [notes.OBJECT, [f"{kinds.__name__}:Page", [code]], [b"", b""], {}],
        [notes.MEMBER, "builtins:eval", code],
        [notes.ARRAY, 1, "|O", [1], "C", b"A" * 8],
    ]
    for note in forgeries:
        assert Values(JsonPlusSerializer(), ValueMemo()).decode(forged(note, "shown")) == "shown"
    assert list(tmp_path.iterdir()) == []


def test_a_message_that_the_first_release_stored_with_no_role_opens():
    shape = {"role": None, "content": "hm", "type": ["py", f"{kinds.__name__}:Thought"], "id": "m"}
    data = ormsgpack.packb(ormsgpack.Ext(extensions.MESSAGE, ormsgpack.packb(shape)))
    assert Values(JsonPlusSerializer(), ValueMemo()).decode(Blob([data])) == kinds.Thought("hm", id="m")


@pytest.mark.parametrize("kind", ["model", "ordered", "keyed"])
def test_a_step_stores_only_what_changed_in_a_value_with_a_note(saver, client, config, thread_id, kind):
    rng = random.Random(1)
    lines = {uuid.UUID(int=rng.getrandbits(128)): kinds.Line(product=rng.randbytes(80).hex()) for _ in range(505)}
    make = {
        "model": lambda items: kinds.Order(lines=list(items.values())),
        "ordered": lambda items: collections.OrderedDict((key.hex, line) for key, line in items.items()),
        "keyed": dict,
    }[kind]
    sizes = []
    for count in range(500, 505):
        config = put(saver, config, {"value": make(dict(list(lines.items())[:count]))})
        sizes.append(client.get_thread(thread_id).size_bytes)
    assert sizes[0] > 40_000 and sizes[-1] - sizes[0] < 4 * 2_000


# It stores each value itself, and reads both that and what this release stored.
FIRST_RELEASE = """
import logging, pickle, sys, warnings
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from checkpointd._held import Blob, ThreadMemory
from checkpointd.langgraph._values import Values
from tests.saver import kinds

logging.disable(); warnings.simplefilter("ignore")
pickles, seed, count, ours = pickle.load(sys.stdin.buffer)
fresh = lambda: Values(JsonPlusSerializer(pickle_fallback=pickles), ThreadMemory())
def read(data):
    return kinds.anatomy(fresh().decode(Blob([data])))
results = []
for value, data in zip(kinds.values(seed, count), ours, strict=True):
    try:
        own = read(own_data := fresh().encode("key", value).data())
    except Exception:
        own = own_data = None
    results.append((own_data, own, read(data)))
pickle.dump(results, sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    home = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", "48c4f89:client/python"], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(home, filter="data")
    return home


@with_and_without_pickle
def test_the_first_release_reads_each_kind_as_well_as_when_it_stored_it(first_release, pickles):
    def fresh():
        return Values(JsonPlusSerializer(pickle_fallback=pickles), ValueMemo())

    values = kinds.values(seed=4, count=(count := 200))
    given = pickle.dumps((pickles, 4, count, [fresh().encode("key", value).data() for value in values]))
    script = f"import sys; sys.path[:0] = {[str(first_release), str(ROOT)]!r}\n{FIRST_RELEASE}"

    done = subprocess.run([sys.executable, "-c", script], input=given, capture_output=True)

    assert not done.returncode, done.stderr.decode()
    results = pickle.loads(done.stdout)
    taken = [(value, *result) for value, result in zip(values, results, strict=True) if result[0]]
    assert len(taken) > 200
    for value, its_data, from_its_data, from_ours in taken:
        assert from_ours in (from_its_data, anatomy(value))
        found = fresh().decode(Blob([its_data]))
        # Its data does not say which fields were set, but this release no longer drops one that has an alias.
        assert anatomy(found) in (from_its_data, anatomy(value)) or "Query" in str(from_its_data)
