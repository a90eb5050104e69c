"""This release beside the real 0.1.0, on a store that 0.1.0 made."""

import json

from checkpointd import Client
from checkpointd.langgraph import RemoteSaver
from tests.compatibility.application import SHARED, chat, thread
from tests.compatibility.release import CURRENT, output_of


def test_either_client_goes_on_through_either_server_and_going_back_works(old, store_url):
    with old.serve(store_url) as server:
        old.run("begin", server.address, "forward")
    with CURRENT.serve(store_url) as server:
        assert "checkpointd upgrade" in server.log
        old.run("finish", server.address, "forward")
        CURRENT.run("begin", server.address, "back")
    with old.serve(store_url) as server:
        CURRENT.run("finish", server.address, "back")


def test_the_old_client_reads_what_the_new_one_wrote_at_the_new_format(old, sqlite_server):
    CURRENT.run("begin", sqlite_server.address, "new")
    old.run("finish", sqlite_server.address, "new")


def test_a_replica_of_each_release_serves_the_same_threads_and_nothing_is_lost(old, store_url):
    flags = ("--keep-last", "4", "--sweep-interval", "0.2s")
    with old.serve(store_url, *flags) as first, CURRENT.serve(store_url, *flags) as second:
        addresses = f"{first.address},{second.address}"
        processes = [release.start("work", addresses, name) for release, name in ((old, "old"), (CURRENT, "new"))]
        workers = [worker for process in processes for worker in json.loads(output_of(process))]
        for server in (first, second):
            with Client(server.address) as client, RemoteSaver(server.address) as saver:
                for shared in SHARED:
                    items = client.get(f"{shared}/plain").values["items"]
                    log = chat(saver).get_state(thread(f"{shared}/chat")).values["log"]
                    for worker in workers:
                        for stored, acknowledged in ((items, worker["puts"]), (log, worker["turns"])):
                            own = [item for where, item in acknowledged if where == shared]
                            assert [item for item in stored if item in own] == own
            assert "ERROR" not in server.log
