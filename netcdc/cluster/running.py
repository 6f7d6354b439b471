"""A cluster from the moment that its workers have joined until they are dismissed."""

import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from functools import lru_cache

from netcdc import tasks
from netcdc.cluster import seats
from netcdc.cluster.connect import Connector
from netcdc.cluster.join import Joining
from netcdc.cluster.pool import Pool
from netcdc.config import Config
from netcdc.control.joining import Welcome
from netcdc.errors import NetcdcError
from netcdc.exchange.spool import Spool
from netcdc.transport import sockets, timeouts
from netcdc.transport.tally import Tally

_PATIENCE_MARGIN = 3.0  # A worker outwaits its coordinator, so that the coordinator decides.
_UNCOUNTED_BYTES = 16 << 20  # For lists of buffers, and gaps that the allocator cannot give back.

_seat = lru_cache(maxsize=8)(seats.seat)  # On many machines, it searches for a while.


@dataclass(frozen=True)
class RunningCluster:
    pool: Pool
    connector: Connector
    joining: Joining

    def control_tally(self) -> Tally:
        """All bytes so far that no node's mesh has counted."""
        return self.joining.tally() + self.connector.probes

    def seats_apart(self, replica_sets: Sequence[Sequence[int]]) -> list[int]:
        """An order for `Pool.seat` that grants wishes, and keeps replicas on different machines."""
        joined = self.pool.joined
        wishes = tuple(member.hello.wish for member in joined)
        machines = tuple(f"{member.hello.machine} {member.host}" for member in joined)
        return list(_seat(wishes, machines, tuple(map(tuple, replica_sets))))


@asynccontextmanager
async def run_cluster(
    listener: socket.socket,
    token: str,
    size: int,
    config: Config,
    watch_start: Callable[[], Awaitable[None]],
) -> AsyncIterator[RunningCluster]:
    """`watch_start` raises if some worker cannot be started, and matters until all have joined.

    The workers exit with success unless the block raises.
    """
    sockets.allow_many_descriptors()
    patience = min(config.lost_after + _PATIENCE_MARGIN, timeouts.LONGEST_SECONDS)
    # Nearly half holds data for later. The rest serves the waves under way and the job's calls.
    budget = config.memory // 2 - min(config.memory // 6, _UNCOUNTED_BYTES)
    joining = Joining(listener, token, size, Welcome(patience, budget, config.spill))
    verdict: str | None = "The coordinator was interrupted."
    try:
        members = await tasks.unless(watch_start(), joining.fill(config.join_timeout))
        with closing(Pool(members, config, token, Spool(budget, config.spill))) as pool:
            cluster = RunningCluster(pool, Connector(pool, config), joining)
            pool.seat(cluster.seats_apart([]))
            yield cluster
        verdict = None
    except NetcdcError as error:
        verdict = f"The run failed: {str(error).splitlines()[0]}"
        raise
    finally:
        await joining.close(verdict)
