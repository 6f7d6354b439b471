"""Opens a coordinator that starts its workers in the way that the options ask for."""

import ipaddress
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

from netcdc.cluster.running import RunningCluster, run_cluster
from netcdc.config import Config
from netcdc.errors import InputError
from netcdc.launch import listening, local
from netcdc.launch.spec import Launcher, LaunchSpec
from netcdc.launch.start_cost import OnStart, measure_start
from netcdc.mapreduce.coordinator import coordinating
from netcdc.mapreduce.request import Coordinates
from netcdc.transport import mtu, sockets, tcp
from netcdc.transport.identity import new_token, token_from_environment


def open_coordinator(
    config: Config,
    workers: int,
    mounts: Sequence[Path] = (),
    *,
    on_start: OnStart | None = None,
    killable: bool = False,
) -> AbstractAsyncContextManager[Coordinates]:
    """`on_start` is told what the workers' start cost, if they are started with `start`.

    A coordinator runs some of the job's code. A `killable` one is a subprocess, as a lab's always
    is, and so ends with its block even if that code hangs.
    """
    if config.lab:
        from netcdc.launch.lab.coordinator import coordinator_in_lab

        return coordinator_in_lab(config, workers, mounts, on_start)
    if killable:
        from netcdc.launch.remote import coordinator_in_child

        return coordinator_in_child(config, workers, on_start)
    return coordinator_here(config, workers, on_start=on_start)


def coordinator_here(
    config: Config,
    workers: int,
    launch: tuple[Launcher, str] | None = None,
    on_start: OnStart | None = None,
) -> AbstractAsyncContextManager[Coordinates]:
    """In this process. `launch` is a launcher and its token, in place of the options' own."""
    launcher = launch[0] if launch else choose_launcher(config)
    token = launch[1] if launch else choose_token(launcher)

    @asynccontextmanager
    async def start_cluster() -> AsyncIterator[RunningCluster]:
        with listen(config) as listener:
            spec = LaunchSpec(config, workers, listener.getsockname(), token)
            async with (
                launcher(spec) as watch,
                run_cluster(listener, token, workers, config, watch) as cluster,
            ):
                if on_start:
                    on_start(await measure_start(cluster))
                yield cluster

    return coordinating(start_cluster)


def choose_launcher(config: Config) -> Launcher:
    if config.hosts:
        from netcdc.launch import ssh

        return ssh.launch
    if config.dask:
        from netcdc.launch import dask

        return dask.launch
    return listening.launch if config.listen else local.launch


def choose_token(launcher: Launcher) -> str:
    return token_from_environment() if launcher is listening.launch else new_token()


def listen(config: Config) -> socket.socket:
    remote = config.hosts or config.dask
    name, port = config.listen or ("0.0.0.0" if remote else "127.0.0.1", 0)
    try:
        host = socket.gethostbyname(name)
    except (OSError, UnicodeError):
        raise InputError(f"The host {name!r} of --listen has no IPv4 address.") from None
    if name not in (host, "localhost") and ipaddress.ip_address(host).is_loopback:
        host = "0.0.0.0"  # Debian maps a machine's own name to 127.0.1.1, where no peer can come.
    ports = range(port, port + 1) if port else config.ports
    listener = sockets.bound(socket.SOCK_STREAM, host, ports)
    if not ipaddress.ip_address(host).is_loopback:
        tcp.limit_packets(listener, min(config.mtu, mtu.CAUTIOUS))
    return listener
