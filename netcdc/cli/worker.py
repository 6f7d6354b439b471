"""netcdc worker"""

import os
import sys
from contextlib import suppress

import click

from netcdc.cli.importing import lasting_imports
from netcdc.config import address
from netcdc.errors import InputError


@click.command("worker", short_help="Join a coordinator and work for it.")
@click.argument("coordinator", metavar="HOST:PORT")
@click.option("--stay", is_flag=True, help="Wait for the next run when one ends.")
@click.option("--processes", type=click.IntRange(1, 1024), default=1, help="Workers to start here.")
@click.option("--index", type=click.IntRange(0), help="Ask to be this worker of the plan.")
@click.option("--managed", is_flag=True, hidden=True)
@click.option("--supervised", is_flag=True, hidden=True)
def command(
    coordinator: str, stay: bool, processes: int, index: int | None, managed: bool, supervised: bool
) -> None:
    """Join the coordinator at HOST:PORT, retrying until it appears.

    The secret comes from NETCDC_TOKEN, or from the file that NETCDC_TOKEN_FILE names.

    \b
    Example:
      netcdc worker head.example.org:7000 --stay
    """
    if not managed and os.environ.get("PYTHONHASHSEED") != "0":
        # Replicas must agree, and the order of a set follows a seed that is fixed at start-up.
        os.execve(
            sys.executable,
            [sys.executable, *sys.orig_argv[1:]],
            os.environ | {"PYTHONHASHSEED": "0"},
        )

    with suppress(FileNotFoundError):  # A staying worker's folder may have been removed.
        if sys.path[0] == os.getcwd():  # As under python -m. Its files must not replace libraries.
            sys.path.append(sys.path.pop(0))

    with lasting_imports():
        from netcdc.transport.identity import token_from_environment

    try:
        where = address(coordinator)
    except ValueError as error:
        raise InputError(f"Bad coordinator {coordinator!r}: {error}.") from None
    token = _token_from_launcher() if managed else token_from_environment()
    if stay:
        from netcdc.worker import staying

        staying.stay([_one_run(coordinator, index, offset) for offset in range(processes)])
        raise SystemExit(1)
    if token:  # A launcher that has gone already sends none.
        with lasting_imports():
            from netcdc.worker import process

        process.main(process.Orders(where, token, index, managed, supervised), processes)


def _token_from_launcher() -> str:
    from netcdc import pipes
    from netcdc.launch.spec import Token

    token = pipes.from_parent(Token)
    return token.secret if token else ""


def _one_run(coordinator: str, index: int | None, offset: int) -> list[str]:
    """The command of a staying worker's child. It finds netcdc the way that this process did."""
    own_arguments = len(sys.argv) - 1
    program = [sys.executable, *sys.orig_argv[1:-own_arguments]]
    wish = [] if index is None else [f"--index={index + offset}"]
    return [*program, "worker", coordinator, "--supervised", *wish]
