"""The `netcdc worker` process: one worker, or several forked from it to share its imports."""

import ctypes
import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NoReturn

from netcdc import tasks
from netcdc.errors import NetcdcError
from netcdc.jobs import catalog
from netcdc.transport import sockets
from netcdc.transport.identity import tls_context
from netcdc.transport.sockets import Address
from netcdc.worker import staying
from netcdc.worker.heartbeat import HeartbeatProcess
from netcdc.worker.worker import RunFailed, serve

MANAGED_WAIT_SECONDS = 10.0  # A launcher's coordinator is listening already.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


@dataclass(frozen=True)
class Orders:
    coordinator: Address
    token: str
    index: int | None = None
    managed: bool = False  # Its coordinator reports errors, and holds its standard input.
    supervised: bool = False  # A staying parent holds its standard input, and starts its successor.


def main(orders: Orders, processes: int = 1) -> NoReturn:
    if processes == 1:
        _prepare(orders.token)
        _work(orders)
    supervise(fork(orders, processes))


def fork(orders: Orders, count: int, enter: Callable[[int], None] = lambda _: None) -> list[int]:
    """Start workers, and give their process ids. Each first calls `enter` with its offset."""
    _prepare(orders.token)
    children = []
    for offset in range(count):
        if not (child := os.fork()):
            enter(offset)
            _work(replace(orders, index=None if orders.index is None else orders.index + offset))
        children.append(child)
    return children


def supervise(children: list[int]) -> NoReturn:
    def pass_on(number: int, _: object) -> None:
        for child in children:
            os.kill(child, number)

    signal.signal(signal.SIGTERM, pass_on)
    signal.signal(signal.SIGINT, pass_on)
    failed = False
    while children:
        child, status = os.wait()
        children.remove(child)
        failed = failed or bool(status)
    os._exit(failed)  # Unloading the modules would keep the launcher waiting.


def _prepare(token: str) -> None:
    catalog.preload()
    sockets.allow_many_descriptors()
    tls_context(token, "worker", "coordinator", server=False)
    tls_context(token, "worker", "worker", server=True)
    # The loop gives up Python's lock at each system call, and must not wait 5 ms to get it back.
    sys.setswitchinterval(0.0005)
    # Have glibc reuse freed buffers: faulting fresh pages in costs more than most work on them.
    with suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        mallopt(_M_ARENA_MAX, 1)
    gc.freeze()  # Collections then neither scan nor copy what the forks share.


def _work(orders: Orders) -> NoReturn:
    context = tls_context(orders.token, "worker", "coordinator", server=False)
    lifeline = sys.stdin.fileno() if orders.managed or orders.supervised else None
    heartbeat = HeartbeatProcess(context, lifeline)
    wait = MANAGED_WAIT_SECONDS if orders.managed else float("inf")
    status = 0
    try:
        tasks.run(serve(orders.coordinator, orders.token, orders.index, heartbeat, wait))
    except NetcdcError as error:
        status = error.exit_status
        if not (orders.managed and isinstance(error, RunFailed)):
            print(f"netcdc worker: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        status = staying.INTERRUPTED if orders.supervised else 1
    heartbeat.stop()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # A job's thread cannot be stopped, so the process is ended from under it.
