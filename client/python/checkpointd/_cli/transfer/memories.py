"""Which memories an export or an import takes, and what came of them."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from typing import Any

import click

from checkpointd._archive.memories import Target, copy_namespace
from checkpointd._cli import terminal
from checkpointd._cli.connecting import Command
from checkpointd._cli.memory.namespaces import Labels, has_memory, is_under, outermost, parsed, spelled, under
from checkpointd._cli.selection import each
from checkpointd._cli.transfer import urls
from checkpointd._client import Client
from checkpointd._errors import DataLossError
from checkpointd._v1 import memory_pb2 as pb


class Memories:
    def __init__(self, prefixes: Sequence[Labels], leave_out: bool) -> None:
        self.named, self._leave_out = outermost(prefixes), leave_out
        self.prefixes: list[Labels] = []
        self.counts = Counter[str]()
        self.errors: list[str] = []
        self._lock = threading.Lock()

    def choose(self, *, has_chosen_threads: bool) -> bool:
        """A command takes all that is named, or else everything. This tells whether that includes threads."""
        self.prefixes = self.named or ([] if has_chosen_threads or self._leave_out else [()])
        return has_chosen_threads or not self.named

    def among(self, namespaces: Iterable[Labels]) -> list[Labels]:
        chosen = [one for one in namespaces if any(is_under(one, prefix) for prefix in self.prefixes)]
        for prefix in self.named:
            if not (self.errors or any(is_under(one, prefix) for one in chosen)):
                terminal.warn(f"there are no memories under {spelled(prefix)}")
        return chosen

    def on_server(self, client: Client) -> list[Labels]:
        found: list[Labels] = []
        for prefix in self.prefixes if self.prefixes and has_memory(client) else ():
            try:
                found += (tuple(row.labels) for row in under(client, prefix))
            except DataLossError as error:
                self.errors.append(f"the memories under {spelled(prefix)} could not be listed: {error}")
        return self.among(found)

    def copy(
        self, namespaces: Sequence[Labels], items: Callable[[Labels], Iterable[pb.Item]], target: Target, url: str
    ) -> None:
        """`url` is that of the other database, whose password must stay out of errors."""

        def live(labels: Labels) -> Iterator[pb.Item]:
            for item in items(labels):
                if item.HasField("expire_time") and item.expire_time.ToMicroseconds() <= time.time() * 1e6:
                    with self._lock:
                        self.counts["expired"] += 1
                else:
                    yield item

        def copy_one(labels: Labels) -> None:
            try:
                copied = copy_namespace(labels, live(labels), target)
            except Exception as error:  # Each database driver has errors of its own.
                if target.is_fatal(error):
                    raise
                self.errors.append(f"{spelled(labels)}: {urls.described(error, url)}")
                return
            with self._lock:
                self.counts += copied.counts
            for key, reason in copied.failed.items():
                self.errors.append(f"{key!r} in {spelled(labels)}: {urls.described(reason, url)}")

        try:
            each(namespaces, copy_one, "Copying memories")
        except Exception as error:
            self.errors.append(f"the copy has stopped, and it is safe to run it again: {urls.described(error, url)}")

    def facts(self) -> dict[str, Any]:
        counts = {one: self.counts[one] for one in ("copied", "updated", "present", "ahead", "expired")}
        return counts | {"errors": sorted(self.errors)}

    def say(self, verb: str) -> None:
        counts = self.counts
        if counts or self.named:
            line = f"{verb} and verified {terminal.counted(counts['copied'] + counts['updated'], 'memory')}."
            if counts["updated"] or counts["present"]:
                line += f" Of these, {counts['updated']:,} replaced an older one."
                line += f" {counts['present']:,} more were already there."
            terminal.say(line)

    def warn(self) -> None:
        if self.counts["ahead"]:
            terminal.warn(
                f"the target has a later write of {terminal.counted(self.counts['ahead'], 'memory')}, and has kept it."
            )
        if self.counts["expired"]:
            terminal.warn(f"the copy leaves out {terminal.counted(self.counts['expired'], 'memory')} that had expired.")


def moving_memories(command: Command) -> Command:
    """Passes the command `memories`. If some could not be copied, the command fails once it has done the rest."""

    @click.option("--memory", "prefixes", type=parsed, multiple=True, metavar="PREFIX", help="The memories under this.")
    @click.option("--no-memory", is_flag=True, help="Leave out all memories.")
    @wraps(command)
    def wrapper(prefixes: Sequence[Labels], no_memory: bool, **arguments: Any) -> None:
        if prefixes and no_memory:
            raise click.UsageError("give either --memory or --no-memory")
        chosen = Memories(prefixes, no_memory)
        try:
            command(memories=chosen, **arguments)
        finally:
            chosen.warn()
            for line in sorted(chosen.errors):
                terminal.say(line, err=True)
        if chosen.errors:
            raise click.ClickException("some memories could not be copied")

    return wrapper
