"""The `netcdc` program. A command's module is imported only when that command is used."""

import importlib
import os
import signal
import sys
from types import FrameType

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


def _interrupt(number: int, frame: FrameType | None) -> None:
    """SIGTERM cleans up as Ctrl-C does, through whichever handler the event loop has set."""
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(number, frame)


def main() -> None:
    signal.signal(signal.SIGTERM, _interrupt)
    # netcdc does no large matrix products, and idle BLAS threads cost every worker its start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        sys.exit(program.main(prog_name="netcdc", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        click.echo("netcdc: Interrupted.", err=True)
        sys.exit(1)
    except NetcdcError as error:
        click.echo(f"netcdc: {error}", err=True)
        sys.exit(error.exit_status)
