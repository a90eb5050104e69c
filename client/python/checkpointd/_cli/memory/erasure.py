"""The part of `delete` that erases memories."""

from collections.abc import Sequence

import click

from checkpointd import _memory as memory
from checkpointd._cli import terminal
from checkpointd._cli.memory.namespaces import Labels, outermost, spelled, under
from checkpointd._client import Client
from checkpointd._errors import CheckpointdError
from checkpointd._transport.drivers import run
from checkpointd._v1 import memory_pb2 as pb


class Erasure:
    """It counts what is under the prefixes, and `erase` then counts what has gone. No error stops either."""

    def __init__(self, client: Client, prefixes: Sequence[Labels]) -> None:
        self._client, self._prefixes = client, outermost(prefixes)
        if () in prefixes:
            raise click.UsageError("--memory needs at least one label")
        self.rows: list[pb.Namespace] = []
        self.counts: dict[str, int] = {}
        self.errors: list[str] = []
        for prefix in self._prefixes:
            try:
                self.rows += (rows := under(client, prefix))
            except CheckpointdError as error:  # A damaged namespace cannot be listed, and can still be erased.
                self.errors.append(f"the memories under {spelled(prefix)} could not be counted: {error}")
                continue
            self.counts[spelled(prefix)] = sum(row.item_count for row in rows)
            if not rows:
                terminal.warn(f"there are no memories under {spelled(prefix)}")

    @property
    def amount(self) -> str:
        return terminal.counted(sum(self.counts.values()), "memory")

    @property
    def question(self) -> str:
        return f"all memories under {', '.join(map(spelled, self._prefixes))}"

    def erase(self) -> None:
        self.counts, self.errors = {}, []
        for prefix in self._prefixes:
            try:
                self.counts[spelled(prefix)] = run(memory.delete_namespace(self._client._session.connection, prefix))
            except CheckpointdError as error:
                self.errors.append(f"memories may remain under {spelled(prefix)}: {error}")
