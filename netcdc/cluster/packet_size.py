"""Settles a run's MTU, by probes between the coordinator and each worker.

In a tree of switches, every link between two workers lies on one of those paths too.
"""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from netcdc import tasks
from netcdc.cluster.pool import Pool
from netcdc.config import Config
from netcdc.control.exchanges import TrySize
from netcdc.control.joining import Echo
from netcdc.errors import NetworkError
from netcdc.transport import mtu
from netcdc.transport.peers import Endpoint
from netcdc.transport.tally import CONTROL, FEEDBACK, Tally

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.003  # For a probe that a control message overtook.
_ECHO_MARGIN = 1.5  # A silent worker is lost before this is up, and a stalled one gives up after.
_LONGEST_ECHO_SECONDS = 30.0


class PacketSize(NamedTuple):
    mtu: int
    reason: str | None = None  # Why probes lowered it.


async def settle(
    pool: Pool, config: Config, peers: Mapping[int, Endpoint], most: int, probes: Tally
) -> PacketSize:
    """`most` is what --mtu and the workers' routes allow. The bytes are added to `probes`."""
    own, reason = pool.own.ports, None
    assert own
    addresses = {worker: (peer.host, peer.data) for worker, peer in peers.items()}
    prober, here = mtu.Prober(own.data), own.data.getsockname()

    async def trial(size: int, copies: int, workers: set[int]) -> tuple[set[int], set[int]]:
        if copies > 1:
            await asyncio.sleep(_RETRY_SECONDS)
        sent = sum(prober.send(size, copies, addresses[w]) for w in pool.alive(workers))
        # A request follows its probes down the same path, and so does the answer.
        answers = await pool.ask_each(dict.fromkeys(workers, TrySize(size, copies, here)))
        probes[CONTROL, FEEDBACK] += sent + sum(answer.sent for answer in answers.values())
        sources = prober.arrived(size)
        reached = {worker for worker, answer in answers.items() if answer.arrived}
        heard = {worker for worker in answers if addresses[worker] in sources}
        return reached | set(pool.lost), heard | set(pool.lost)

    remote = [worker for worker, (host, _) in addresses.items() if host != here[0]]
    size, narrowest, untested = await mtu.search(trial, most, remote)
    if narrowest:
        name = pool.name(min(narrowest))
        reason = f"Packets above {size:,} bytes are dropped between here and {name}"
        log.warning("%s, so the run uses that MTU.", reason)
    if untested and size > mtu.CAUTIOUS and "mtu" not in config.given:
        size, name = mtu.CAUTIOUS, pool.name(min(untested))
        reason = f"No UDP passes between here and {name} to test larger packets"

    seconds = min(config.lost_after + _ECHO_MARGIN, _LONGEST_ECHO_SECONDS)
    doubtful = untested | (narrowest if size < mtu.CAUTIOUS else set())
    stalled = await _stalled(pool, doubtful, min(size, mtu.CAUTIOUS), seconds)
    if stalled:
        raise NetworkError(
            f"Large packets are dropped between here and {pool.name(min(stalled))}: some link's "
            "MTU is smaller than the hosts'. "
            f"Raise it, or give --mtu {mtu.LEAST if stalled & untested else size}."
        )
    return PacketSize(size, reason)


async def _stalled(pool: Pool, workers: set[int], size: int, seconds: float) -> set[int]:
    """Those whose control connection cannot carry `size` bytes. Its packets cannot shrink."""
    waiting = set(workers)

    async def echo(worker: int) -> None:
        await pool.ask_each({worker: Echo(bytes(size))})
        waiting.remove(worker)

    with suppress(TimeoutError):
        await asyncio.wait_for(tasks.together(map(echo, workers)), seconds)
    return waiting
