"""The commands under `memory`, and the erasure of a user."""

import random

import pytest

from checkpointd import CheckpointdError, Client, UnavailableError, testing
from checkpointd import _memory as calls
from checkpointd._cli.memory.namespaces import parsed, spelled
from checkpointd.langgraph import RemoteStore
from tests.cli.command import ask, run

ADA = ("users", "ada")
ERASE_ADA = ("delete", "--label", "user=ada", "--memory", "users/ada")


def embed(texts):
    return [[text.count("tea"), text.count("window"), 0.1] for text in texts]


@pytest.fixture
def address():
    with testing.serve() as address:
        yield address


@pytest.fixture
def store(address):
    with RemoteStore(address, index={"dims": 3, "embed": embed, "fields": ["text"]}) as store:
        store.put(ADA, "drink", {"text": "green tea", "sure": 0.9}, ttl=60)
        store.put((*ADA, "trips"), "seat", {"text": "a window seat", "sure": 0.6})
        store.put(("users", "adam"), "drink", {"text": "coffee", "sure": 0.5})
        yield store


@pytest.fixture
def client(address):
    with Client(address) as client:
        for thread_id, user in (("A1", "ada"), ("A2", "ada"), ("B", "adam")):
            client.put(thread_id, {"n": 1}, labels={"user": user})
        yield client


def left(client, store):
    return sorted(row.id for row in client.list_threads()), store.list_namespaces()


def test_every_namespace_has_a_printable_spelling_that_names_it_alone():
    noise, pieces = random.Random(1), [*'a/[]"\\ ,.*-é\n\0\x1b\x7f\u202e\u200d😀', "\\n"]
    for _ in range(3000):
        labels = tuple("".join(noise.choices(pieces, k=noise.randint(1, 3))) for _ in range(noise.randint(0, 3)))
        assert parsed(text := spelled(labels)) == labels and text.isprintable()
    assert spelled(("users", "zoë k")) == "users/zoë k"


def test_namespaces_and_stats_count_memories(address, store):
    counts = [
        (row["namespace"], row["memories"]) for row in ask(address, "memory", "namespaces", "users", "--depth", 1)
    ]
    assert counts == [(["users", "ada"], 2), (["users", "adam"], 1)]
    lines = run(address, "memory", "namespaces", "users/ada").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["NAMESPACE", "users/ada", "users/ada/trips"]
    assert ask(address, "stats")["memories"] == 3
    assert ask(address, "stats", "--label", "user=ada")["memories"] is None


def test_a_search_takes_a_prefix_and_a_filter_and_names_its_next_page(address, store):
    def found(*arguments):
        return [item["value"]["text"] for item in ask(address, "memory", "search", *arguments)]

    assert found("users/ada") == ["a window seat", "green tea"]
    assert found("--filter", '{"sure": {"$lt": 0.8}}') == ["coffee", "a window seat"]
    assert "--offset 2" in run(address, "memory", "search", "--limit", 2).stderr
    assert found("--limit", 2, "--offset", 2) == ["green tea"]


def test_stored_text_cannot_control_the_terminal_and_a_printed_namespace_can_be_typed(address, store):
    store.put(("a/b", "\x1b[2J"), "\x1b[1m", {"\x9b": "\u202e"})
    name = run(address, "memory", "namespaces").stdout.splitlines()[1].split()[0]
    for arguments in (["search", name], ["show", name, "\x1b[1m"], ["delete", name, "\x1b[1m"]):
        output = run(address, "memory", *arguments).output
        assert "\\x1b[1m" in output and output.replace("\n", "").isprintable()


def test_an_edit_keeps_the_vectors_and_the_expiry_and_says_so(address, store):
    before = ask(address, "memory", "show", "users/ada", "drink")
    edit = ("memory", "edit", "users/ada", "drink")
    result = run(address, *edit, "--set-text", "text=milk", "--set", "cups=2", "--remove", "sure")
    after = ask(address, "memory", "show", "users/ada", "drink")
    assert "keeps its 1 vector" in result.stderr and after["value"] == {"text": "milk", "cups": 2}
    assert {name for name in after if after[name] != before[name]} == {"value", "revision", "updated_at"}
    assert [item.key for item in store.search(ADA, query="tea")] == ["drink", "seat"]
    assert ask(address, *edit, "--value", '{"text": "water"}', "--drop-vectors")["vectors"] == 0
    assert [item.key for item in store.search(ADA, query="tea")] == ["seat"]
    assert store.get(ADA, "drink").value == {"text": "water"}


def test_an_edit_or_a_delete_never_undoes_a_write_that_it_has_not_seen(address, store, monkeypatch):
    seen, write = store.get(ADA, "drink").revision, calls.write
    store.put(ADA, "drink", {"text": "second"})
    for command in (["edit", "--set", "a=1"], ["delete"]):
        assert (
            "read it again" in run(address, "memory", *command, "users/ada", "drink", "--revision", seen, code=1).stderr
        )

    def overtaken(*arguments):
        monkeypatch.undo()
        store.put(ADA, "drink", {"text": "third"})
        return write(*arguments)

    monkeypatch.setattr(calls, "write", overtaken)
    assert "read it again" in run(address, "memory", "edit", "users/ada", "drink", "--set", "a=1", code=1).stderr
    item = store.get(ADA, "drink")
    assert item.value == {"text": "third"}
    run(address, "memory", "delete", "users/ada", "drink", "--revision", item.revision)
    assert store.get(ADA, "drink") is None


def test_bad_input_is_explained_and_changes_nothing(address, store):
    before, edit = ask(address, "memory", "search"), ["memory", "edit", "users/ada", "drink"]
    for arguments, code, cause in [
        (["delete", "--yes", "--memory", "users/"], 2, "is empty"),
        (["delete", "--yes", "--memory", ""], 2, "is empty"),
        (["delete", "--yes", "--memory", "[]"], 2, "at least one label"),
        (["memory", "search", "[users]"], 2, "a list in JSON"),
        (["memory", "search", '["users", 7]'], 2, "must be text"),
        (["memory", "search", "--filter", "sure=1"], 2, "not JSON"),
        (["memory", "search", "--filter", '{"a": {"$like": 1}}'], 1, "$like"),
        (["memory", "show", "users/ada", "\udcff"], 1, "surrogate"),
        (["memory", "delete", "users", "ada"], 1, "no item"),
        (edit, 2, "say what to change"),
        ([*edit, "--value", "[1]"], 1, "must be a dict"),
        ([*edit, "--set", "sure=NaN"], 1, "not JSON"),
        ([*edit, "--set", "text=milk"], 2, "--set-text"),
        ([*edit, "--set", "sure=1", "--remove", "sure"], 2, "one change"),
        ([*edit, "--remove", "txet"], 1, "no field"),
    ]:
        assert cause in run(address, *arguments, code=code).stderr
    assert ask(address, "memory", "search") == before


def test_one_command_shows_and_then_erases_a_users_threads_and_memories(address, client, store):
    before = left(client, store)
    for result in (run(address, *ERASE_ADA, "--dry-run"), run(address, *ERASE_ADA, answer="n\n", code=1)):
        assert all(name in result.stdout for name in ("A1", "A2", "users/ada/trips")) and "adam" not in result.output
    assert ask(address, *ERASE_ADA, "--memory", "users/ada/trips", "--dry-run")["memories"] == {"users/ada": 2}
    assert "nothing was removed" in run(address, "delete", "A1", "--memory", "users/ada", answer="", code=1).stderr
    assert left(client, store) == before
    last = run(address, *ERASE_ADA, answer="y\n").stdout.splitlines()[-1]
    assert last.startswith("Deleted 2 threads") and last.endswith("and 2 memories.")
    assert left(client, store) == (["B"], [("users", "adam")])


def test_an_erasure_takes_only_what_is_named(address, client, store):
    assert "no memories under users/*" in run(address, "delete", "--memory", "users/*", "--yes").stderr
    assert ask(address, "delete", "--memory", "users/adam", "--yes")["deleted"] == []
    assert len(ask(address, "delete", "--all", "--yes")["deleted"]) == 3
    assert left(client, store) == ([], [ADA, (*ADA, "trips")])


def test_a_thread_that_cannot_be_erased_does_not_save_the_rest(address, client, store, monkeypatch):
    erase = Client.delete

    def refusing(self, thread_id, **options):
        if thread_id == "A1":
            raise CheckpointdError("refused")
        return erase(self, thread_id, **options)

    monkeypatch.setattr(Client, "delete", refusing)
    report = ask(address, *ERASE_ADA, "--yes", code=1)
    assert (report["deleted"], report["memories"]) == (["A2"], {"users/ada": 2})
    assert "'A1' remains" in report["errors"][0]
    assert "no thread 'A2'" in run(address, "delete", "A2", "--memory", "users", "--yes", code=1).stderr
    assert left(client, store) == (["A1", "B"], [])


def test_memories_that_cannot_be_erased_do_not_save_the_rest(address, client, store, monkeypatch):
    erase = calls.delete_namespace

    def failing(connection, prefix):
        if prefix == ADA:
            raise UnavailableError("no answer")
        return erase(connection, prefix)

    monkeypatch.setattr(calls, "delete_namespace", failing)
    result = run(address, *ERASE_ADA, "--memory", "users/adam", "--yes", code=1)
    assert "may remain under users/ada: no answer" in result.stderr and "and 1 memory." in result.stdout
    assert left(client, store) == (["B"], [ADA, (*ADA, "trips")])
