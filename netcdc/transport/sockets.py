"""Socket plumbing that both transports share."""

import errno
import resource
import socket
import sys
from contextlib import suppress

from netcdc.errors import NetworkError

LINUX = sys.platform == "linux"

Address = tuple[str, int]


def try_linux_option(sock: socket.socket, level: int, option: int, value: int) -> bool:
    """Set an option that only speeds things up or refines them. False if the kernel lacks it."""
    if LINUX:
        with suppress(OSError):
            sock.setsockopt(level, option, value)
            return True
    return False


def bound(kind: socket.SocketKind, host: str, ports: range | None) -> socket.socket:
    """A non-blocking socket on the first free port of `ports`, or on any."""
    for port in ports or [0]:
        sock = socket.socket(socket.AF_INET, kind)
        try:
            if kind == socket.SOCK_STREAM:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            sock.bind((host, port))
            if kind == socket.SOCK_STREAM:
                sock.listen(1024)
        except OSError as error:
            sock.close()
            if error.errno != errno.EADDRINUSE or not ports or len(ports) == 1:
                raise NetworkError(
                    f"Cannot listen on {host}:{port}: {error.strerror}. "
                    "Choose a free port on one of this machine's addresses."
                ) from None
        else:
            sock.setblocking(False)
            return sock
    raise NetworkError(
        f"Every port of --ports is in use on {host}. Allow two for each worker on a machine."
    )


def allow_many_descriptors() -> None:
    """A worker has a socket for each of its groups, which can pass the usual soft limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
