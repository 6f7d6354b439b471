"""`netcdc lab`: a standing test network."""

from typing import Any

import click

from netcdc.cli.options import NETWORK, config_options
from netcdc.config import Config

_name = click.option(
    "--name", default="default", metavar="NAME", help="Which lab, when you keep several."
)


@click.group("lab")
def command() -> None:
    """A standing test network, in which to run any program.

    \b
    Example:
      netcdc lab up --workers 3 --rate 100mbit
      netcdc lab exec 0 -- iperf3 --server --daemon
      netcdc lab exec 1 -- iperf3 --client 10.77.0.1 --bytes 5M
      netcdc lab count
      netcdc lab down
    """


@command.command()
@click.argument("config_file", metavar="[CONFIG]", required=False)
@config_options("lab", "workers", *NETWORK, "image")
@click.option(
    "--mount", metavar="DIR", multiple=True, help="A folder for Docker hosts to see; repeatable."
)
@_name
def up(config_file: str | None, mount: tuple[str, ...], name: str, **flags: Any) -> None:
    """Start a lab and print its hosts' addresses.

    It is a netns lab of 7 workers and a coordinator, unless CONFIG or the flags say otherwise.

    \b
    Example:
      netcdc lab up --workers 3 --topology switched --rate 1G --loss 1%
    """
    from pathlib import Path

    from netcdc.config import name_options, read_config
    from netcdc.lab import Network, standing

    from_file = read_config(Path(config_file)) if config_file else {}
    config = Config.from_options(from_file | name_options(flags))
    network = Network.from_config(config, config.workers or 7)
    lab = standing.up(name, config.lab or "netns", network, mount, config.image)
    for host in network.hosts:
        click.echo(f"{'coordinator' if host == network.workers else host}\t{lab.address(host)}")


@command.command("exec")
@click.argument("host")
@click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True)
@_name
def execute(host: str, program: tuple[str, ...], name: str) -> None:
    """Run a command on HOST: a worker's index, coordinator or switch.

    The exit status is the command's own.

    \b
    Example:
      netcdc lab exec switch -- tc -statistics qdisc
    """
    import os
    import signal

    from netcdc.lab import SWITCH, standing
    from netcdc.lab.lab import Place
    from netcdc.lab.network import host_number

    lab = standing.attach(name)
    host = host.lower()
    place: Place = SWITCH if host == SWITCH else host_number(host, lab.network.workers)
    argv = [*lab.enter(place, {"NETCDC_TOKEN"} & os.environ.keys(), {"stdin": None}), *program]
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited.
    os.execv(argv[0], argv)


@command.command()
@_name
def count(name: str) -> None:
    """Print as JSON what the hosts have sent since the lab came up.

    \b
    Example:
      netcdc lab count
    """
    import json
    from dataclasses import asdict

    from netcdc.lab import standing

    click.echo(json.dumps(asdict(standing.attach(name).count())))


@command.command()
@_name
def down(name: str) -> None:
    """End the lab and every program in it.

    \b
    Example:
      netcdc lab down
    """
    from netcdc.lab import standing

    standing.down(name)
