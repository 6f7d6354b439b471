"""The addresses at which other hosts may find this machine."""

import fcntl
import socket
import struct
from contextlib import suppress

from netcdc.launch.spec import LaunchSpec
from netcdc.transport.sockets import LINUX

_ANY = "0.0.0.0"
_SIOCGIFADDR = 0x8915 if LINUX else 0xC0206921
_IFREQ = struct.Struct("16s4x4s16x")  # The interface's name, and the address of a sockaddr_in.


def candidates(spec: LaunchSpec, peer: str | None = None) -> list[str]:
    """Addresses for a host to try, the likeliest first. `peer` is its own, where that is known."""
    bound, port = spec.listening
    if bound != _ANY:
        return [bound]
    # A name that is 127.0.1.1 here may be the right address elsewhere.
    found = [spec.config.listen[0]] if spec.config.listen else []
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        if peer:
            with suppress(OSError):
                sock.connect((peer, port))  # Picks a route, and sends nothing.
                found.append(sock.getsockname()[0])
        own = []
        for _, name in socket.if_nameindex():
            with suppress(OSError):  # It has no IPv4 address.
                answer = fcntl.ioctl(sock, _SIOCGIFADDR, _IFREQ.pack(name.encode(), b""))
                own.append(socket.inet_ntoa(_IFREQ.unpack(answer)[1]))
    found += sorted(own, key=lambda address: address.startswith("127."))
    return [address for address in dict.fromkeys(found) if address != _ANY]
