"""Test networks on one machine, with a rate, loss and delay, and bytes counted by the kernel.

`network` describes one, `wiring` turns that into commands, and `switch` is the process that runs
them and keeps the lab alive. `netns` and `docker` differ only in where the hosts come from.
`messages` is what a lab's processes say, and `standing` keeps a lab up between commands.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from netcdc.errors import unknown
from netcdc.lab.counts import Counts
from netcdc.lab.docker import open_docker_lab
from netcdc.lab.lab import SWITCH, Lab
from netcdc.lab.netns import open_netns_lab
from netcdc.lab.network import Link, Network

__all__ = ["SWITCH", "Counts", "Lab", "Link", "Network", "open_lab"]


def open_lab(
    kind: str, network: Network, *, paths: Sequence[Path] = (), image: str | None = None
) -> AbstractContextManager[Lab]:
    """A lab that ends, with every program in it, when the block or this process ends.

    The hosts see each folder in `paths` at its own path. `image` is for the Docker lab.
    """
    if kind == "netns":
        return open_netns_lab(network)
    if kind == "docker":
        return open_docker_lab(network, paths, image)
    raise unknown("lab", kind, ("netns", "docker"))
