"""The commands under `memory`. None restarts an item's time to live."""

import json
from collections.abc import Sequence
from datetime import UTC
from typing import Any

import click

from checkpointd import _arguments as arguments
from checkpointd import _memory as calls
from checkpointd._cli import terminal
from checkpointd._cli.connecting import Command, connected
from checkpointd._cli.memory.namespaces import Labels, namespace_table, parsed, spelled, under
from checkpointd._cli.options import json_value
from checkpointd._cli.selection import label_pairs
from checkpointd._client import Client
from checkpointd._errors import NotFoundError
from checkpointd._transport.drivers import iterate, run
from checkpointd._v1 import memory_pb2 as pb
from checkpointd._views.plain import compact

_prefix_argument = click.argument("prefix", type=parsed, required=False)
_revision_option = click.option(
    "--revision", type=click.IntRange(1, 2**53), metavar="N", help="Only if the item is still at this revision."
)


def _item_arguments(command: Command) -> Command:
    return click.argument("namespace", type=parsed)(click.argument("key")(command))


@click.group()
def memory() -> None:
    """Browse, search, edit and delete long-term memory.

    Write a namespace as users/ada, or as a list in JSON: '["users", "a/b"]'.
    """


@memory.command()
@_prefix_argument
@click.option("--depth", type=click.IntRange(1, 16), metavar="N", help="Add up what is over N labels below PREFIX.")
@connected
def namespaces(client: Client, prefix: Labels | None, depth: int | None, as_json: bool) -> None:
    """List namespaces, with their counts and sizes."""
    rows = under(client, prefix or (), depth)
    if as_json:
        terminal.say_json(
            [{"namespace": row.labels, "memories": row.item_count, "size_bytes": row.size_bytes} for row in rows]
        )
    elif rows:
        namespace_table(rows)
    else:
        terminal.say("No namespaces match." if prefix else "There are no memories.", err=True)


@memory.command()
@_prefix_argument
@click.option("--filter", "condition", metavar="JSON", help='Only items that match, such as {"age": {"$gt": 17}}.')
@click.option("--limit", type=click.IntRange(1), default=20, metavar="N", help="List at most this many.")
@click.option("--offset", type=click.IntRange(0, 2**31 - 1), default=0, metavar="N", help="Skip this many.")
@connected
def search(
    client: Client, prefix: Labels | None, condition: str | None, limit: int, offset: int, as_json: bool
) -> None:
    """List the items under a prefix, the most recently written first."""
    request = pb.SearchItemsRequest(prefix=prefix, offset=offset)
    if condition is not None:
        request.filter = calls.to_json("filter", json_value(condition, "--filter", "use double quotes"))
    found = list(iterate(calls.search(client._session.connection, request, limit + 1)))
    page = [_facts(item) for item in found[:limit]]
    if as_json:
        terminal.say_json(page)
    elif page:
        terminal.table(("NAMESPACE", "KEY", "UPDATED", "VALUE"), map(_cells, page))
    else:
        terminal.say("No memories match.", err=True)
    if len(found) > limit:
        terminal.say(f"For the next page, give --offset {offset + limit}", err=True)


def _cells(facts: dict[str, Any]) -> tuple[str, ...]:
    value = terminal.short(compact(facts["value"]))
    return spelled(facts["namespace"]), facts["key"], terminal.time(facts["updated_at"]), value


def _facts(item: pb.Item) -> dict[str, Any]:
    return {
        "namespace": item.namespace,
        "key": item.key,
        "value": json.loads(item.value),
        "revision": item.revision,
        "created_at": item.create_time.ToDatetime(UTC),
        "updated_at": item.update_time.ToDatetime(UTC),
        "expires_at": item.expire_time.ToDatetime(UTC) if item.HasField("expire_time") else None,
        "ttl": item.ttl.ToTimedelta() or None,
    }


def _existing(client: Client, namespace: Labels, key: str) -> pb.Item:
    place = pb.ItemKey(namespace=namespace, key=arguments.text("key", key))
    (item,) = run(calls.get(client._session.connection, [place], refresh=False))
    if not item:
        raise _no_item(namespace, key)
    return item


def _no_item(namespace: Labels, key: str) -> NotFoundError:
    return NotFoundError(f"there is no item {key!r} in {spelled(namespace)}: `checkpointd memory search` lists them")


@memory.command()
@_item_arguments
@connected
def show(client: Client, namespace: Labels, key: str, as_json: bool) -> None:
    """Show an item, with its revision and its times."""
    facts = _facts(_existing(client, namespace, key))
    if as_json:
        terminal.say_json(facts)
        return
    times = {name.capitalize(): facts[f"{name}_at"] for name in ("created", "updated", "expires")}
    lines = [("Namespace", spelled(namespace)), ("Key", key), ("Revision", facts["revision"])]
    terminal.table(("", ""), [*lines, *((name, terminal.time(moment)) for name, moment in times.items() if moment)])
    terminal.say()
    for line in json.dumps(facts["value"], indent=2, ensure_ascii=False).split("\n"):
        terminal.say(line)


@memory.command()
@_item_arguments
@click.option("--value", metavar="JSON", help="Replace the whole value with this map.")
@click.option("--set", "as_data", multiple=True, metavar="FIELD=JSON", callback=label_pairs, help="Set a field.")
@click.option("--set-text", multiple=True, metavar="FIELD=TEXT", callback=label_pairs, help="Set a field to text.")
@click.option("--remove", multiple=True, metavar="FIELD", help="Remove a field.")
@click.option("--drop-vectors", is_flag=True, help="Remove its vectors, so that no search by meaning finds it.")
@_revision_option
@connected
def edit(
    client: Client,
    namespace: Labels,
    key: str,
    value: str | None,
    as_data: dict[str, str],
    set_text: dict[str, str],
    remove: Sequence[str],
    drop_vectors: bool,
    revision: int | None,
    as_json: bool,
) -> None:
    """Change an item, unless someone else does so meanwhile.

    This command has no embedding model, so the item keeps the vectors of its old text. It keeps its expiry too.
    """
    named = [*as_data, *set_text, *remove]
    if not (named or drop_vectors or value is not None):
        raise click.UsageError("say what to change: --value, --set, --set-text, --remove or --drop-vectors")
    if (named and value is not None) or len(set(named)) < len(named):
        raise click.UsageError("give either --value, or one change for each field")
    changes = {name: json_value(text, f"--set {name}", "use --set-text") for name, text in as_data.items()} | set_text
    connection, item = client._session.connection, _existing(client, namespace, key)
    if not drop_vectors:  # Only the listing of a whole namespace has vectors.
        item = next((one for one in iterate(calls.list_items(connection, namespace)) if one.key == key), item)
    fields = json.loads(item.value) | changes if value is None else json_value(value, "--value", "use --set-text")
    for name in remove:
        if name not in fields:
            raise NotFoundError(f"the item has no field {name!r}, and was left as it is")
        del fields[name]
    written = run(calls.rewrite(connection, item, fields, revision or item.revision))
    if as_json:
        facts = {"namespace": namespace, "key": key, "value": fields, "revision": written}
        terminal.say_json(facts | {"vectors": len(item.embeddings)})
    else:
        terminal.say(f"Changed {key} in {spelled(namespace)}. It is at revision {written}.")
    if item.embeddings:
        terminal.warn(
            f"the item keeps its {terminal.counted(len(item.embeddings), 'vector')}, so a search by meaning finds it"
            " by its old text until your application writes it again. See --drop-vectors."
        )


@memory.command()
@_item_arguments
@_revision_option
@connected
def delete(client: Client, namespace: Labels, key: str, revision: int | None, as_json: bool) -> None:
    """Erase one item. `checkpointd delete --memory PREFIX` erases namespaces."""
    place = pb.ItemKey(namespace=namespace, key=arguments.text("key", key))
    (deleted,) = run(calls.write(client._session.connection, [pb.ItemWrite(delete=place, expected_revision=revision)]))
    if not deleted:
        raise _no_item(namespace, key)
    if as_json:
        terminal.say_json({"namespace": namespace, "key": key, "revision": deleted})
    else:
        terminal.say(f"Deleted {key} from {spelled(namespace)}.")
