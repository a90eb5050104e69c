"""Thread ids, metadata and labels."""

import uuid

import pytest

from checkpointd import InvalidArgumentError, LimitExceededError
from tests.saver.graphs import chain, every_store, put, says, thread


def each_method(saver, thread_id):
    config = thread(thread_id, checkpoint_id="1")
    return [
        lambda: saver.get_tuple(config),
        lambda: list(saver.list(config)),
        lambda: put(saver, config, {}),
        lambda: saver.put_writes(config, [("x", 1)], "task"),
        lambda: saver.get_delta_channel_history(config=config, channels=["x"]),
        lambda: saver.fork(config, "target"),
        lambda: saver.fork(thread("source"), thread_id),
        lambda: saver.copy_thread(thread_id, "target"),
        lambda: saver.prune([thread_id]),
        lambda: saver.delete_thread(thread_id),
        lambda: chain(saver, node=says("a")).invoke({"log": []}, thread(thread_id)),
    ]


@pytest.mark.parametrize("given", [uuid.UUID(int=12345), 1, 0], ids=repr)
def test_a_number_or_a_uuid_names_the_same_thread_as_its_text(saver, client, thread_id, given):
    graph = chain(saver, node=says("a"))
    saver.delete_thread(str(given))

    graph.invoke({"log": []}, thread(given))
    graph.update_state(thread(given), {"log": ["edit"]})
    graph.invoke(None, saver.expect(thread(given), revision=client.get_thread(given).revision))

    for name in (given, str(given)):
        assert graph.get_state(thread(name)).values["log"] == ["a", "edit"]
        assert len(list(graph.get_state_history(thread(name)))) == len(list(saver.list(thread(name)))) == 4
    saver.copy_thread(given, thread_id)
    saver.prune([given])
    assert [client.get_thread(one).checkpoint_count for one in (thread_id, str(given))] == [4, 1]
    saver.delete_thread(given)
    assert client.get_thread(str(given)) is None


@pytest.mark.parametrize("given", [None, {"user": 1}, {}, "", "\ud800"], ids=ascii)
def test_what_is_no_thread_id_is_refused_by_every_method(saver, given):
    for method in each_method(saver, given):
        with pytest.raises(InvalidArgumentError, match="thread id"):
            method()


def test_a_thread_id_of_4000_characters_is_refused_with_the_limit(saver):
    for method in each_method(saver, "t" * 4000):
        with pytest.raises(LimitExceededError, match=r"thread.id.*(1024|1,024|1 KiB)"):
            method()


@every_store
def test_separators_wildcards_and_quotes_are_data(saver, thread_id):
    odd = ["a", "A", "a ", "a:b", "a|b", "a.b", "a%", "a_", "a*", "$ne", "{a}", "a'--", 'a"', "a\\", "é", "e\u0301"]
    for word in odd:
        put(saver, thread(thread_id + word), {"x": word})
        put(saver, thread(thread_id, checkpoint_ns=word), {"x": word}, checkpoint_id=word, metadata={word: word})

    def found(config, **options):
        return [one.checkpoint["channel_values"]["x"] for one in saver.list(config, **options)]

    for word in odd:
        assert found(thread(thread_id + word)) == found(thread(thread_id, checkpoint_ns=word)) == [word]
        assert found(thread(thread_id), filter={word: word}, limit=1) == [word]


def test_an_api_key_can_be_kept_out_of_stored_metadata(new_saver, client, thread_id):
    for name, excluded in {"open": (), "closed": ["api_key"]}.items():
        graph = chain(new_saver(exclude_metadata=excluded), inner=chain(None, node=says("a")))
        config = thread(f"{thread_id}-{name}", api_key="hush", user="ada")
        graph.invoke({"log": []}, config)
        graph.update_state(config, {"log": ["edit"]})

        stored = list(client.list(f"{thread_id}-{name}", namespace=None))

        assert stored[-1].metadata["user"] == "ada"
        assert ("hush" in repr(stored)) == (name == "open")


@every_store
def test_erasing_a_user_takes_every_thread_with_that_label_and_its_forks(new_saver, client, thread_id):
    saver, ada, bob = new_saver(labels=["user"]), f"ada-{thread_id}", f"bob-{thread_id}"
    graph = chain(saver, node=says("a"))
    graph.invoke({"log": []}, thread(f"{ada}-1", user=ada))
    graph.invoke({"log": []}, thread(f"{ada}-2") | {"metadata": {"user": ada}}, durability="exit")
    graph.update_state(thread(f"{ada}-3", user=ada), {"log": ["edit"]}, "node")
    graph.invoke({"log": []}, thread(bob, user=bob))
    graph.invoke({"log": []}, saver.fork(thread(f"{ada}-1"), f"{ada}-4"))
    saver.copy_thread(f"{ada}-2", f"{ada}-5")

    assert client.delete_threads(labels={"user": ada}) == 5

    assert [saver.get_tuple(thread(f"{ada}-{n}")) for n in range(1, 6)] == [None] * 5
    assert client.get_thread(bob).labels == {"user": bob}


def test_labels_from_a_function_and_a_ttl_reach_the_thread(new_saver, client, thread_id):
    saver = new_saver(labels=lambda config: {"team": config["configurable"]["user"]["team"]}, ttl="2d")
    graph = chain(saver, inner=chain(None, node=says("a")))

    graph.invoke({"log": []}, thread(thread_id, user={"team": 7}))

    row = client.get_thread(thread_id)
    assert (row.labels, (row.expires_at - row.updated_at).days) == ({"team": "7"}, 2)
    assert graph.get_state(thread(thread_id)).values["log"] == ["a"]
