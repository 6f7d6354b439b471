"""Settles a run's MTU, by probes between the coordinator and each worker.

In a tree of switches, every link between two workers lies on one of those paths too.
"""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress

from netcdc.config import Config
from netcdc.errors import NetworkError
from netcdc.runtime import tasks
from netcdc.runtime.crew import Crew
from netcdc.transport import mtu
from netcdc.transport.mesh import Ports
from netcdc.transport.peers import Endpoint
from netcdc.transport.tally import CONTROL, FEEDBACK

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.003  # For a probe that a control message overtook.
_ECHO_MARGIN = 1.5  # A silent worker is lost before this is up, and a stalled one gives up after.
_LONGEST_ECHO_SECONDS = 30.0


async def settle(
    crew: Crew, config: Config, own: Ports, peers: Mapping[int, Endpoint], most: int
) -> int:
    """`most` is what --mtu and the workers' routes allow."""
    addresses = {worker: (peer.host, peer.data) for worker, peer in peers.items()}
    prober, here = mtu.Prober(own.data), own.data.getsockname()

    async def trial(size: int, copies: int, workers: set[int]) -> tuple[set[int], set[int]]:
        if copies > 1:
            await asyncio.sleep(_RETRY_SECONDS)
        sent = sum(prober.send(size, copies, addresses[w]) for w in crew.alive(workers))
        # A request follows its probes down the same path, and so does the answer.
        request = {"size": size, "copies": copies, "coordinator": here}
        answers = await crew.ask_each("try_size", dict.fromkeys(workers, request))
        crew.probes[CONTROL, FEEDBACK] += sent + sum(count for _, count in answers.values())
        sources = prober.arrived(size)
        reached = {worker for worker, (arrived, _) in answers.items() if arrived}
        heard = {worker for worker in answers if addresses[worker] in sources}
        return reached | set(crew.lost), heard | set(crew.lost)

    remote = [worker for worker, (host, _) in addresses.items() if host != here[0]]
    size, narrowest, untested = await mtu.search(trial, most, remote)
    if narrowest:
        name = crew.name(min(narrowest))
        crew.mtu_reason = f"Packets above {size:,} bytes are dropped between here and {name}"
        log.warning("%s, so the run uses that MTU.", crew.mtu_reason)
    if untested and size > mtu.CAUTIOUS and "mtu" not in config.given:
        size, name = mtu.CAUTIOUS, crew.name(min(untested))
        crew.mtu_reason = f"No UDP passes between here and {name} to test larger packets"

    seconds = min(config.lost_after + _ECHO_MARGIN, _LONGEST_ECHO_SECONDS)
    doubtful = untested | (narrowest if size < mtu.CAUTIOUS else set())
    stalled = await _stalled(crew, doubtful, min(size, mtu.CAUTIOUS), seconds)
    if stalled:
        raise NetworkError(
            f"Large packets are dropped between here and {crew.name(min(stalled))}: some link's "
            "MTU is smaller than the hosts'. "
            f"Raise it, or give --mtu {mtu.LEAST if stalled & untested else size}."
        )
    return size


async def _stalled(crew: Crew, workers: set[int], size: int, seconds: float) -> set[int]:
    """Those whose control connection cannot carry `size` bytes. Its packets cannot shrink."""
    waiting = set(workers)

    async def echo(worker: int) -> None:
        await crew.ask_each("echo", {worker: {"padding": bytes(size)}})
        waiting.remove(worker)

    with suppress(TimeoutError):
        await asyncio.wait_for(tasks.together(map(echo, workers)), seconds)
    return waiting
