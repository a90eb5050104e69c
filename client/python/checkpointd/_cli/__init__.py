"""The `checkpointd` command."""

import importlib

import click

from checkpointd._cli.delete import delete, prune
from checkpointd._cli.history import history
from checkpointd._cli.inbox import answer, inbox
from checkpointd._cli.memory.commands import memory
from checkpointd._cli.state import diff, show
from checkpointd._cli.threads import fork, hold, lift_hold, stats, threads, update
from checkpointd._cli.transfer.export import export
from checkpointd._cli.transfer.import_ import import_
from checkpointd._cli.travel import restore, tag, tags, undo, untag
from checkpointd._console.command import console

_SERVER_COMMANDS = ("serve", "upgrade", "token", "tokens", "revoke", "key", "keys", "rekey")


class _Commands(click.Group):
    """Loads the server's commands only when they are asked for, so that the client never imports the server."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *_SERVER_COMMANDS])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SERVER_COMMANDS:
            return super().get_command(ctx, cmd_name)
        command: click.Command = getattr(importlib.import_module("checkpointd_server.cli"), cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.version_option(package_name="checkpointd")
def main() -> None:
    """A checkpoint store for agent graphs."""


for command in (threads, history, show, diff, fork, delete, prune, stats, export, import_, memory):
    main.add_command(command)
for command in (update, hold, lift_hold, undo, restore, tags, tag, untag, inbox, answer):
    main.add_command(command)
main.add_command(console)
