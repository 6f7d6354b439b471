"""The most memory that this process has had resident during one operation."""

import re
import resource
from contextlib import suppress
from pathlib import Path

from netcdc.transport.sockets import LINUX

_RESET_PEAK = "5"  # See clear_refs in proc(5).


def reset_peak() -> None:
    """Only Linux can. Elsewhere the peak is that of the process's whole life."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text(_RESET_PEAK)


def peak() -> int:
    if LINUX and (found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())):
        return int(found[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
