"""Arguments as people type them."""

from datetime import timedelta
from types import SimpleNamespace

import click
import pytest

from checkpointd import Client, InvalidArgumentError, testing
from checkpointd._cli.threads import stats
from checkpointd._units import format_duration, parse_duration, parse_size
from checkpointd._v1 import checkpointd_pb2 as pb
from tests.cli.command import ask, run
from tests.support.stores import Remote


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [
        (timedelta(days=365), ["1y", "1Y", "1 year", "P1Y"]),
        (timedelta(days=30), ["30d", "30 days", "30D", " 30 Days ", "1mo", "1 month", "P30D", "P1M", "4w2d"]),
        (timedelta(minutes=90), ["90m", "1h30m", "1.5h", "1 hour, 30 minutes", "90min", "PT1H30M", "pt90m"]),
        (timedelta(milliseconds=500), ["500ms", "0.5s", ".5 sec", "PT0.5S"]),
        (timedelta(), ["0", "0s"]),
    ],
)
def test_a_duration_is_taken_as_it_is_meant(meant, spellings):
    assert {parse_duration(text) for text in [*spellings, format_duration(meant)]} == {meant}


@pytest.mark.parametrize("text", ["", "30", "6M", "P", "-1d", "1,5h", "1 fortnight", "d", "101y"])
def test_a_duration_that_leaves_a_doubt_is_refused(text):
    with pytest.raises(InvalidArgumentError):
        parse_duration(text)


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [(512 << 20, ["512Mi", "512MiB", "512 mib", ".5Gi"]), (10**9, ["1G", "1g", "1GB", "1000M", "1000000000 bytes"])],
)
def test_a_size_is_taken_as_it_is_meant(meant, spellings):
    assert set(map(parse_size, spellings)) == {meant}


@pytest.fixture(scope="module")
def address():
    with testing.serve() as address:
        yield address


async def test_the_start_of_a_checkpoint_id_is_enough_where_it_fits_only_one(address):
    async with Remote(SimpleNamespace(address=address)) as remote:
        for name, parent in (("1f0a", ""), ("1f0a77", "1f0a"), ("1f0b42", "1f0a77"), ("2e", "1f0b")):
            await remote.call("Put", thread_id="T", checkpoint=pb.Checkpoint(id=name, parent_id=parent))
    assert ask(address, "show", "T", "1f0b")["id"] == "1f0b42"
    assert ask(address, "show", "T", "1f0a")["id"] == "1f0a"
    assert ask(address, "diff", "T", "1f0a7", "2").items() >= {"from": "1f0a77", "to": "2e", "changes": []}.items()
    for target, start, meant in (("U", "1f0a7", "1f0a77"), ("V", "1f0a", "1f0a")):
        assert ask(address, "fork", "T", target, "--checkpoint", start)["forked_from"]["checkpoint_id"] == meant
    assert "(1f0a, 1f0a77, 1f0b42): give more" in run(address, "show", "T", "1f", code=1).stderr
    assert "no such checkpoint" in run(address, "show", "T", "9", code=1).stderr
    # Its parent is not there, and another checkpoint whose id starts so must not stand in for it.
    assert "no such checkpoint" in run(address, "diff", "T", "2e", code=1).stderr


def test_labels_joined_by_a_comma_stay_one_label_with_a_hint_if_nothing_matches(address):
    with Client(address) as client:
        client.put("two", {}, labels={"a": "1", "b": "2"})
        for command in (["threads"], ["delete", "--yes"]):
            assert run(address, *command, "--label", "a=1,b=2").stderr.count("repeat --label") == 1
        client.put("one", {}, labels={"a": "1,b=2"})
    found = run(address, "threads", "--label", "a=1,b=2")
    assert "one" in found.stdout and "two" not in found.stdout and not found.stderr


def test_a_port_alone_means_this_machine_and_an_empty_address_is_refused(address, monkeypatch):
    assert ask(address.removeprefix("127.0.0.1"), "threads") == ask(address, "threads")
    monkeypatch.setenv("CHECKPOINTD_ADDRESS", "")
    with pytest.raises(click.ClickException, match="CHECKPOINTD_ADDRESS is set but empty"):
        stats.make_context("stats", [])
