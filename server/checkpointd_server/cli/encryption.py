"""The commands `key`, `keys` and `rekey`."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from checkpointd._cli import terminal
from checkpointd._cli.options import option
from checkpointd_server.api.key_file import new_line, parse_keys
from checkpointd_server.api.secret_files import add_line
from checkpointd_server.cli.common import FILE, as_message, store_option, using
from checkpointd_server.stores import open_store

if TYPE_CHECKING:
    from checkpointd_server.engine.encryption.policy import Policy
    from checkpointd_server.engine.encryption.rekey import Census, Rekeying

_keys_option = option("--keys", "path", **FILE, required=True, help="The server's key file.")


@click.command()
@_keys_option
def key(path: Path) -> None:
    """Add a key to the key file, which is created if need be."""
    with using(path, "add to"):
        add_line(path, line := new_line(), parse_keys, mode=0o600)
        is_first = len(parse_keys(path.read_bytes())) == 1
    terminal.say(f"Added the key {line.split()[0]}. Keep a copy of the file apart from the database's backups.")
    if not is_first:
        terminal.say("Give the file to every replica, and then run `checkpointd rekey` to put the key to use.")


@click.command()
@store_option
@_keys_option
def keys(store: str, path: Path) -> None:
    """Show how much of a store is under each key, and how much is plain. It changes nothing."""

    async def run() -> None:
        async with _opened(store, path) as (policy, rekeying):
            _show(policy, await rekeying.census())

    with as_message():
        asyncio.run(run())


@click.command()
@store_option
@_keys_option
@click.option("--accept-plain", is_flag=True, help="Also take what was stored in plain after all was encrypted.")
def rekey(store: str, path: Path, accept_plain: bool) -> None:
    """Bring all of a store under the last key of the key file.

    Every replica needs that key first. They can keep running, and this can be stopped and run again.
    """
    total = 0

    def progress(count: int) -> None:
        nonlocal total
        total += count
        if count and sys.stderr.isatty():
            click.echo(f"{total:,} rewritten", err=True)

    async def run() -> None:
        async with _opened(store, path) as (policy, rekeying):
            census = await rekeying.run(progress, accept_plain=accept_plain)
        terminal.say(f"Rewrote {total:,} threads and namespaces.")
        _show(policy, census)
        if not census.is_done(policy.key_id):
            raise click.ClickException(
                "all is under the newest key but what is damaged, which no key opens. Keep the old keys only to"
                " restore that from a backup, and run this again once it is restored or deleted"
                if replace(census, damaged=0).is_done(policy.key_id)
                else "not all is under the newest key, so keep the old ones."
                " Put missing keys back in the file, and run this again"
            )
        if old := [one.hex() for one in policy.known_keys() if one != policy.key_id]:
            terminal.say(f"Nothing in the store needs {', '.join(old)}. To destroy a key, erase each copy of it.")
            terminal.say(
                "Then no thread or namespace that was deleted whole under it can be read, and no earlier backup"
                " can be restored."
            )

    with as_message():
        asyncio.run(run())


@asynccontextmanager
async def _opened(url: str, path: Path) -> AsyncIterator[tuple["Policy", "Rekeying"]]:
    from checkpointd_server.engine.encryption.policy import Policy
    from checkpointd_server.engine.encryption.rekey import Rekeying

    with using(path, "use"):
        found = parse_keys(path.read_bytes())
    store = await open_store(url, create=False)
    try:
        yield (policy := Policy(store, lambda: found)), Rekeying(store, policy)
    finally:
        await store.close()


def _show(policy: "Policy", census: "Census") -> None:
    rows, known = [], policy.known_keys()
    for key_id in {**known, **census.by_key}:
        state = "in use" if key_id == policy.key_id else "" if key_id in known else "missing from the file"
        rows.append((key_id.hex(), f"{census.by_key[key_id]:,}", state))
    rows.append(("plain", f"{census.plain:,}", "in whole or in part" if census.plain else ""))
    rows += [("damaged", f"{census.damaged:,}", "")] * bool(census.damaged)
    terminal.table(("KEY", "THREADS AND NAMESPACES", ""), rows)
