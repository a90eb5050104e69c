"""The `checkpointd` command."""

import click

from checkpointd._cli.serve import serve, token


@click.group(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.version_option(package_name="checkpointd")
def main() -> None:
    """A checkpoint store for agent graphs."""


main.add_command(serve)
main.add_command(token)
