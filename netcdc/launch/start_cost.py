"""The bytes that it takes to start a cluster, for reports of runs that found it started."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from netcdc.cluster.running import RunningCluster
from netcdc.transport.tally import CONTROL, total

if TYPE_CHECKING:
    from netcdc.lab import Counts

_POLL_SECONDS = 0.005


class StartCost(NamedTuple):
    control: int
    kernel: "Counts | None" = None  # In a lab.


OnStart = Callable[[StartCost], None]


async def measure_start(cluster: RunningCluster) -> StartCost:
    """Do now what only a cluster's first operation would pay for, and count all bytes so far."""
    await cluster.connector.connect(None)  # It sets the clocks and finds the MTU.
    while not all(member.heartbeat or member.lost for member in cluster.pool.joined):
        await asyncio.sleep(_POLL_SECONDS)
    return StartCost(total(cluster.control_tally(), CONTROL))
