"""The commands `token`, `tokens` and `revoke`. They work on the token file, which running servers follow."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from checkpointd._cli import terminal
from checkpointd._cli.options import duration, option
from checkpointd_server.api.secret_files import add_line
from checkpointd_server.api.tokens import ACCESS, Tokens, issue
from checkpointd_server.cli.common import FILE, using

_tokens_option = option("--tokens", "path", **FILE, required=True, help="The server's token file.")


@click.command()
@click.argument("name")
@_tokens_option
@click.option("--tenant", default="default", help="Whose threads the token reaches.")
@click.option("--access", type=click.Choice(ACCESS), default="write", help="Each includes those before it.")
@click.option("--expires", type=duration, help="Stop accepting it this long from now, such as 90d.")
def token(name: str, path: Path, tenant: str, access: str, expires: timedelta | None) -> None:
    """Make a token, print it, and add its hash to the token file, which is created if need be.

    NAME stands for the token in the audit log.
    """
    if expires is not None and not timedelta(seconds=1) <= expires <= timedelta(days=36_600):
        raise click.UsageError("--expires must be between 1s and 100y: leave it out for a token that never expires")
    with using(path, "add to"):
        secret, line = issue(name, tenant, access, datetime.now(UTC) + expires if expires else None)
        add_line(path, line, Tokens)
    click.echo(secret)


@click.command()
@_tokens_option
def tokens(path: Path) -> None:
    """List the tokens. An id is the start of a token's hash."""
    with using(path, "read"):
        found = Tokens(path.read_bytes()).lines
    rows = []
    for one in found:
        grant = one.grant
        end = terminal.time(datetime.fromtimestamp(grant.expires, UTC)) if grant.expires is not None else "never"
        rows.append(
            (one.id, grant.name, grant.tenant, grant.access, end + " (expired)" * grant.has_expired(time.time()))
        )
    terminal.table(("ID", "NAME", "TENANT", "ACCESS", "EXPIRES"), rows)


@click.command()
@click.argument("which", metavar="NAME_OR_ID")
@_tokens_option
def revoke(which: str, path: Path) -> None:
    """Remove a token from the token file."""
    with using(path, "revoke in"), path.open("r+b") as file:
        data = file.read()
        found = [one for one in Tokens(data).lines if which in (one.grant.name, one.id)]
        if not found:  # The argument is not repeated, since it may be the token itself.
            raise ValueError("no token has that name or id: `checkpointd tokens` lists them")
        if len(found) > 1:
            raise ValueError(f"several tokens have that name: give one of the ids {', '.join(one.id for one in found)}")
        lines = data.decode().splitlines(keepends=True)
        del lines[found[0].number - 1]
        file.seek(0)  # In place, which keeps the file's owner, and works where it is mounted.
        file.write("".join(lines).encode())
        file.truncate()
    terminal.say(f"Revoked the token {found[0].grant.name} of the tenant {found[0].grant.tenant}.")
