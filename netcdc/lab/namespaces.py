"""Network namespaces, each named by a path that opens it. `os` has these calls from Python 3.12."""

import ctypes
import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress

from netcdc.errors import NetworkError

_CLONE_NEWNET = 0x40000000


def enter(path: str) -> None:
    with open(path, "rb") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
            raise NetworkError(f"Cannot enter the lab's host: {os.strerror(ctypes.get_errno())}.")


def enter_new() -> str:
    """The path of a fresh network namespace, which lasts as long as this process."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise NetworkError(
            f"The kernel refused a network namespace: {os.strerror(ctypes.get_errno())}. Check"
            " the sysctl user.max_net_namespaces, give a container SYS_ADMIN, or use --lab docker."
        )
    return f"/proc/{os.getpid()}/fd/{os.open('/proc/self/ns/net', os.O_RDONLY)}"


def kill_all_in(namespaces: Sequence[str]) -> None:
    """Kill whatever was started in the lab, and whatever that started."""
    ours = {os.readlink(path) for path in namespaces}
    deadline = time.monotonic() + 10
    found = True
    while found and time.monotonic() < deadline:
        found = False
        for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
            with suppress(OSError):
                if pid != os.getpid() and os.readlink(f"/proc/{pid}/ns/net") in ours:
                    os.kill(pid, signal.SIGKILL)
                    found = True
