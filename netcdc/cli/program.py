"""The `netcdc` program. A command's module is imported only when that command is used."""

import importlib
from collections import Counter

import click

from netcdc import __version__
from netcdc.errors import InputError, NetcdcError, unknown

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

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(command, ctx, arguments)
        return name, command, arguments


def _refuse_repeats(command: click.Command, parent: click.Context, arguments: list[str]) -> None:
    """Of an option that takes one value, click would keep the last in silence."""
    # Resilient, so that click reports any other mistake in its own way later.
    context = click.Context(command, parent, resilient_parsing=True, **command.context_settings)
    _, rest, given = command.make_parser(context).parse_args(list(arguments))
    for option, count in Counter(given).items():
        takes_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        if takes_one and count > 1:
            raise InputError(f"The option {option.opts[0]} is given {count} times. Keep one.")
    if isinstance(command, click.Group) and rest and (inner := command.commands.get(rest[0])):
        _refuse_repeats(inner, context, rest[1:])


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
