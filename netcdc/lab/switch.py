"""The process that is a lab's switch: it wires the network, and the lab lives as long as it does.

It answers `Wire` with `Wired`. It ends the lab at `Stop`, or when the lab's owner is killed.
"""

import signal
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from netcdc import pipes
from netcdc.errors import NetworkError
from netcdc.lab import tools
from netcdc.lab.messages import Stop, Up, Wire, Wired
from netcdc.lab.namespaces import enter_new, kill_all_in
from netcdc.lab.network import Network
from netcdc.lab.relay import Relay
from netcdc.lab.wiring import Wiring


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


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with pipes.to_parent() as owner:
        owner.send(Up())
        if isinstance(request := owner.receive(Wire, Stop), Wire):
            _serve(owner, request.network, request.namespaces)


def _serve(owner: pipes.Pipe, network: Network, namespaces: list[str]) -> None:
    made: list[str] = []
    try:
        if not namespaces:  # Containers bring their own.
            made = [enter_new() for _ in range(len(network.hosts) + 1)]
            namespaces = made[:-1]  # We stay in the last one.
        relay = _wire(network, namespaces)
        owner.send(Wired(namespaces))
        relay.run_until_readable(sys.stdin)
    finally:
        kill_all_in(made)


if __name__ == "__main__":
    main()
