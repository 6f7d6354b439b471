"""A run with its coordinator in this process."""

import asyncio
import ipaddress
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from functools import partial

from netcdc.config import Config
from netcdc.errors import InputError
from netcdc.launch import local
from netcdc.launch.invitation import Invitation, Launcher, Watch
from netcdc.report import Report
from netcdc.runtime import tasks
from netcdc.runtime.coordinator import Coordinator
from netcdc.runtime.progress import Progress
from netcdc.runtime.request import Request
from netcdc.transport import mtu, sockets, tcp
from netcdc.transport.identity import new_token, token_from_environment

log = logging.getLogger(__name__)

OPENING = "opening the input"  # The one phase in which the coordinator answers no worker.


async def conduct(
    request: Request, progress: Callable[[Progress], None], token: str | None = None
) -> Report:
    """With a `token`, someone else starts the workers."""
    config = request.config
    launcher = _wait_for_user if token else choose_launcher(config)
    token = token or choose_token(launcher)
    with listen(config) as listener:
        progress(Progress(OPENING))
        coordinator = await tasks.in_background(partial(Coordinator, request, progress))
        with closing(coordinator):
            workers = request.choice.plan.workers
            invitation = Invitation(config, workers, listener.getsockname(), token)
            async with launcher(invitation) as watch:
                return await coordinator.run(listener, token, watch)


@asynccontextmanager
async def _wait_for_user(invitation: Invitation) -> AsyncIterator[Watch]:
    log.info("Waiting for %d workers on %s:%d.", invitation.workers, *invitation.listening)
    yield partial(asyncio.sleep, 0)


def choose_launcher(config: Config) -> Launcher:
    if config.hosts:
        from netcdc.launch import ssh

        return ssh.launch
    if config.dask:
        from netcdc.launch import dask

        return dask.launch
    return _wait_for_user if config.listen else local.launch


def choose_token(launcher: Launcher) -> str:
    return token_from_environment() if launcher is _wait_for_user else new_token()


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
