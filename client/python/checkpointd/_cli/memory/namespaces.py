"""How a namespace is typed and printed, and the namespaces under a prefix.

`users/ada` has the labels `users` and `ada`. Text that starts with `[` is a list in JSON, which can hold any label.
"""

import json
from collections.abc import Iterable, Sequence

import click

from checkpointd import _memory as memory
from checkpointd._cli import terminal
from checkpointd._client import Client
from checkpointd._transport.drivers import iterate, run
from checkpointd._v1 import memory_pb2 as pb

Labels = tuple[str, ...]


def parsed(text: str) -> Labels:
    """An empty label is refused, so that an unset shell variable cannot widen `users/$NAME` to all users."""
    try:
        return tuple(memory.labels(json.loads(text) if text.startswith("[") else text.split("/")))
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"""{error}. Write users/ada, or a list in JSON: '["users", "a/b"]'""") from None


def spelled(labels: Sequence[str]) -> str:
    """Gives printable text that `parsed` reads back."""
    text = "/".join(labels)
    is_plain = all(label and "/" not in label and label == label.strip() for label in labels)
    if is_plain and text and text.isprintable() and not text.startswith(("[", "-")):
        return text
    return json.dumps(list(labels), ensure_ascii=not text.isprintable(), separators=(",", ":"))


def is_under(labels: Sequence[str], prefix: Labels) -> bool:
    return tuple(labels[: len(prefix)]) == prefix


def outermost(prefixes: Iterable[Labels]) -> list[Labels]:
    """Leaves out each prefix that another covers, so that nothing is counted twice."""
    given = set(prefixes)
    return sorted(one for one in given if not any(one[:length] in given for length in range(len(one))))


def has_memory(client: Client) -> bool:
    """A server of release 0.1.0 has none, nor has a store that has not been upgraded."""
    return run(client._session.connection.stored_format()) >= 2


def under(client: Client, prefix: Labels, depth: int | None = None) -> list[pb.Namespace]:
    """The server takes `*` for any label here, but not when it searches or erases. So no command does."""
    request = pb.ListNamespacesRequest(prefix=prefix, max_depth=len(prefix) + depth if depth else 0)
    rows = iterate(memory.list_namespaces(client._session.connection, request, None))
    return [row for row in rows if is_under(row.labels, prefix)]


def namespace_table(rows: Iterable[pb.Namespace]) -> None:
    cells = ((spelled(row.labels), f"{row.item_count:,}", terminal.size(row.size_bytes)) for row in rows)
    terminal.table(("NAMESPACE", "MEMORIES", "SIZE"), cells)
