"""The process that is a lab's switch: it wires the network, and the lab lives as long as it does.

It reads one request from standard input and answers with one line. It ends the lab when that input
has more to read, which is also what happens when the lab's owner is killed.
"""

import ctypes
import io
import json
import os
import signal
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from netcdc.errors import NetworkError
from netcdc.lab import tools
from netcdc.lab.network import Network
from netcdc.lab.relay import Relay
from netcdc.lab.wiring import Wiring

_CLONE_NEWNET = 0x40000000


def _enter_new_namespace() -> str:
    """The path of a fresh network namespace, which lasts as long as this process."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise NetworkError(
            f"The kernel refused a network namespace: {os.strerror(ctypes.get_errno())}. Check"
            " the sysctl user.max_net_namespaces, give a container SYS_ADMIN, or use --lab docker."
        )
    return f"/proc/{os.getpid()}/fd/{os.open('/proc/self/ns/net', os.O_RDONLY)}"


def _has_netem() -> bool:
    try:
        tools.run_script("tc", ["qdisc add dev lo root netem", "qdisc delete dev lo root"])
    except NetworkError:
        return False
    return True


def _run(scripts: Mapping[str, Iterable[str]], enter: Sequence[str] = ()) -> None:
    for tool, lines in scripts.items():
        tools.run_script(tool, lines, enter)


def _wait_for_carriers() -> None:
    """The kernel notices a carrier in the background, and drops frames until it has."""
    deadline = time.monotonic() + 20
    while "NO-CARRIER" in tools.run_script("ip", ["link show"]):
        if time.monotonic() > deadline:
            raise NetworkError("The lab's links did not come up within 20 s. See dmesg.")
        time.sleep(0.005)


def _wire(network: Network, namespaces: Sequence[str]) -> Relay:
    wiring = Wiring(network, any(link.delay for link in network.links) and _has_netem())
    with suppress(OSError):  # It only saves time, and is absent or read-only in many places.
        Path("/proc/sys/net/bridge/bridge-nf-call-iptables").write_text("0")
    _run(wiring.switch_scripts(namespaces))
    entries = [[tools.find("nsenter"), f"--net={path}"] for path in namespaces]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(_run, map(wiring.host_scripts, network.hosts), entries))
    _wait_for_carriers()
    _run(wiring.start_scripts())
    return Relay({h: network.links[h].delay for h in network.hosts if wiring.is_relayed(h)})


def _kill_all_in(namespaces: Sequence[str]) -> None:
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


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(BrokenPipeError):
        _answer({})
        # Unbuffered, so that the line which ends the lab stays there for select to see.
        if line := io.FileIO(sys.stdin.fileno(), closefd=False).readline().strip():
            request = json.loads(line)
            _serve(Network.from_dict(request["network"]), request["namespaces"])


def _serve(network: Network, namespaces: list[str]) -> None:
    made: list[str] = []
    try:
        if not namespaces:  # Containers bring their own.
            made = [_enter_new_namespace() for _ in range(len(network.hosts) + 1)]
            namespaces = made[:-1]  # We stay in the last one.
        relay = _wire(network, namespaces)
        _answer({"namespaces": namespaces})
        relay.run_until_readable(sys.stdin)
    except NetworkError as error:
        _answer({"error": str(error)})
    finally:
        _kill_all_in(made)


def _answer(message: object) -> None:
    os.write(sys.stdout.fileno(), json.dumps(message).encode() + b"\n")


if __name__ == "__main__":
    main()
