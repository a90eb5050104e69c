"""The `checkpointd` command."""

import click

from checkpointd._cli.delete import delete, prune
from checkpointd._cli.export import export
from checkpointd._cli.history import history
from checkpointd._cli.import_ import import_
from checkpointd._cli.serve import serve, token
from checkpointd._cli.state import diff, show
from checkpointd._cli.threads import fork, stats, threads


@click.group(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.version_option(package_name="checkpointd")
def main() -> None:
    """A checkpoint store for agent graphs."""


for command in (serve, token, threads, history, show, diff, fork, delete, prune, stats, export, import_):
    main.add_command(command)
