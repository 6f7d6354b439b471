"""What ssh and Dask start on a host: it finds the coordinator and becomes that host's workers.

It prints a READY line with its greeting and a new key, and reads its orders sealed to that key.
Every wait is bounded, because under Dask its input stays open after the launcher has been killed.
"""

import json
import os
import select
import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import msgspec

from netcdc.control.joining import Hello
from netcdc.errors import NetcdcError, NetworkError
from netcdc.launch.envelope import Recipient
from netcdc.transport import tcp
from netcdc.transport.identity import tls_context

# Without -P, a file in the current folder could stand in for a library.
ARGUMENTS = ("-P", "-u", "-m", "netcdc.launch.agent")
READY, FAILED = "netcdc-ready ", "netcdc-failed "
_ORDERS_SECONDS, _DIAL_SECONDS, _HANDSHAKE_SECONDS = 8.0, 3.0, 5.0


def find_coordinator(hosts: list[str], port: int, token: str) -> str:
    """The first of `hosts` that proves the token. An address like docker0's may be anyone's."""
    with suppress(ValueError, IndexError):  # The network that ssh came by is the likeliest.
        hosts.insert(0, hosts.pop(hosts.index(os.environ.get("SSH_CONNECTION", "").split()[0])))
    attempt = partial(_obstacle, tls_context(token, "worker", "coordinator", server=False), port)
    obstacles = [attempt(hosts[0])]
    if obstacles[0]:
        with ThreadPoolExecutor(len(hosts)) as threads:
            obstacles += threads.map(attempt, hosts[1:])
    if all(obstacles):
        raise NetworkError(
            f"Cannot reach the coordinator at {', '.join(obstacles)}. "
            "Give --listen an address that this host can reach, and open its port."
        )
    return hosts[obstacles.index("")]


def _obstacle(context: ssl.SSLContext, port: int, host: str) -> str:
    try:
        with socket.socket() as plain:
            plain.settimeout(_DIAL_SECONDS)
            plain.connect((host, port))
            plain.settimeout(_HANDSHAKE_SECONDS)
            context.wrap_socket(plain).close()
    except OSError as error:
        return f"{host}:{port} ({tcp.why(error)})"
    return ""


def main() -> None:
    recipient = Recipient()
    # On a line of its own, whatever the shell's start-up files left unfinished.
    hello = msgspec.to_builtins(Hello.of_this_process())
    print(f"\n{READY}{json.dumps([hello, recipient.public_key])}")
    from netcdc.worker import process  # Slow, so it is done while the orders travel.

    if not select.select([sys.stdin], [], [], _ORDERS_SECONDS)[0]:
        sys.exit(f"{FAILED}No orders came within {_ORDERS_SECONDS:g} s. Try again.")
    if not (sealed := sys.stdin.readline()):
        return
    token, hosts, port, processes, folder = json.loads(recipient.open(sealed))
    try:
        coordinator = find_coordinator(hosts, port, token), port
    except NetcdcError as error:
        sys.exit(f"{FAILED}{error}")
    with suppress(OSError):  # As under mpirun, a host without this folder stays where it is.
        os.chdir(folder)
    process.main(process.Orders(coordinator, token, managed=True), processes)


if __name__ == "__main__":
    main()
