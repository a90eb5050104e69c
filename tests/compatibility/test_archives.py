"""The commands that know memories, beside release 0.1.0."""

import subprocess

from checkpointd import Client, testing
from tests.cli.command import ask, run
from tests.compatibility.release import CURRENT
from tests.migration.memories import put


def test_the_first_release_shares_archives_of_threads_and_drops_no_memory_in_silence(old, database_of, tmp_path):
    def old_command(*arguments):
        command = [old.python.with_name("checkpointd"), *arguments, "--address", left.address]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    url, threads, both = database_of("sqlite").new_url(), tmp_path / "threads", tmp_path / "both"
    with old.serve(url) as left, CURRENT.serve(url) as not_upgraded, testing.serve() as new:
        with Client(left.address) as client:
            client.put("T", {"a": 1}, labels={"user": "ada"})
        assert old_command("export", threads).returncode == 0
        assert ask(new, "import", threads)["copied"] == 1
        put(new, ["users", "ada"], "k", "{}")
        run(new, "export", both)
        assert "upgrade checkpointd" in old_command("import", both).stderr

        for address in (left.address, not_upgraded.address):
            assert ask(address, "stats")["memories"] is None
            assert ask(address, "export", threads)["exported"] == 1
            assert ask(address, "delete", "--label", "user=ada", "--yes")["deleted"] == ["T"]
            report = ask(address, "import", both, code=1)
            assert report["copied"] == 1 and "upgrade" in report["memories"]["errors"][0]
            report = ask(address, "delete", "T", "--memory", "users/ada", "--yes", code=1)
            assert report["deleted"] == ["T"] and "upgrade" in report["errors"][0]
            assert old_command("import", threads).returncode == 0
