"""The `netcdc` program. A command's module is imported only when that command is used."""

import importlib

import click

from netcdc import __version__
from netcdc.errors import NetcdcError, unknown

# Each is the attribute `command` of the module netcdc.cli.NAME.
COMMANDS = (
    "run", "worker", "plan", "verify", "designs", "compare",
    "lab", "sweep", "report", "doctor", "token", "examples",
)  # fmt: skip


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:  # The shell is completing a line.
                return None
            raise unknown("command", cmd_name, COMMANDS)
        command: click.Command = importlib.import_module(f"netcdc.cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="netcdc")
def program() -> None:
    """Coded shuffles from combinatorial designs, over real multicast.

    Each command has its own --help.

    \b
    Example:
      netcdc run terasort --records 1e5 --design pg:2,2
    """


def run_program() -> int:
    """Do what the command line says, and return the exit status."""
    try:
        return program.main(prog_name="netcdc", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
    except NetcdcError as error:
        click.echo(f"netcdc: {error}", err=True)
        return error.exit_status
