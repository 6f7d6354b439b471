"""What ssh and Dask start on a host: it finds the coordinator and becomes that host's workers.

It says `Ready` with its versions and a new key, and reads a `Start` that is encrypted to that key.
Every wait is bounded, because under Dask its input stays open after the launcher has been killed.
"""

import os
import select
import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import msgspec

from netcdc import pipes
from netcdc.control.joining import Hello
from netcdc.errors import NetworkError
from netcdc.launch.token_encryption import Recipient
from netcdc.transport import tcp
from netcdc.transport.identity import tls_context

# Without -P, a file in the current folder could stand in for a library.
ARGUMENTS = ("-P", "-u", "-m", "netcdc.launch.agent")
_START_SECONDS, _DIAL_SECONDS, _HANDSHAKE_SECONDS = 8.0, 3.0, 5.0


class Versions(msgspec.Struct, array_like=True):
    netcdc: str
    python: str
    machine: str


class Ready(pipes.Message, frozen=True):
    """Every version of netcdc begins with this line, so that a mismatch can be named."""

    versions: Versions
    public_key: str


class Start(msgspec.Struct):
    token: str
    hosts: list[str]  # The coordinator's addresses.
    port: int
    processes: int
    folder: bytes


class Encrypted(pipes.Message, frozen=True):
    start: bytes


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
    print()  # Ends whatever line the shell's start-up files left unfinished.
    with pipes.to_parent() as launcher:
        recipient, hello = Recipient(), Hello.of_this_process()
        versions = Versions(hello.netcdc, hello.python, hello.machine)
        launcher.send(Ready(versions, recipient.public_key))
        from netcdc.worker import process  # Slow, so it is done while the answer travels.

        if not select.select([sys.stdin], [], [], _START_SECONDS)[0]:
            raise NetworkError(f"The launcher was silent for {_START_SECONDS:g} s. Try again.")
        if not (encrypted := launcher.receive(Encrypted)):
            return
        start = msgspec.json.decode(recipient.decrypt(encrypted.start), type=Start)
        coordinator = find_coordinator(start.hosts, start.port, start.token), start.port
    with suppress(OSError):  # As under mpirun, a host without this folder stays where it is.
        os.chdir(start.folder)
    process.main(process.Orders(coordinator, start.token, managed=True), start.processes)


if __name__ == "__main__":
    main()
