"""The coordinator of one cluster, and of all that is placed and run on it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing

from netcdc import tasks
from netcdc.cluster.running import RunningCluster
from netcdc.control.exchanges import Drop
from netcdc.control.joining import Echo
from netcdc.exchange.store import Kind
from netcdc.mapreduce.operation import Held, Operation, Prepared
from netcdc.mapreduce.reporting import Baseline, Findings, write_up
from netcdc.mapreduce.request import Outcome, Request
from netcdc.progress import Progress, ShowProgress

StartCluster = Callable[[], AbstractAsyncContextManager[RunningCluster]]


@asynccontextmanager
async def coordinating(start_cluster: StartCluster) -> AsyncIterator["Coordinator"]:
    async with AsyncExitStack() as stack:
        yield Coordinator(lambda: stack.enter_async_context(start_cluster()))


class Coordinator:
    """`Coordinates` has the contract. An operation's report counts that operation alone.

    Only one that had to start the workers counts their start too.
    """

    def __init__(self, start_cluster: Callable[[], Awaitable[RunningCluster]]) -> None:
        self._start_cluster = start_cluster
        self._cluster: RunningCluster | None = None
        self._held: dict[int, Held] = {}  # By the operation that made it.

    async def start(self, progress: ShowProgress) -> None:
        await self._started(progress)

    async def place(self, request: Request, progress: ShowProgress) -> Outcome:
        return await self._operate(Operation.place, [Kind.SLICES], request, progress)

    async def run(self, request: Request, progress: ShowProgress) -> Outcome:
        kept = [Kind.PARTS] if request.holds_output else []
        return await self._operate(Operation.run, kept, request, progress)

    def release(self, held: int) -> None:
        if self._cluster and self._held.pop(held, None):
            self._cluster.pool.tell_workers(Drop(held, list(Kind)))

    async def _started(self, progress: ShowProgress) -> RunningCluster:
        if self._cluster is None:
            progress(Progress("waiting for workers"))
            self._cluster = await self._start_cluster()
        return self._cluster

    async def _operate(
        self,
        work: Callable[[Operation], Awaitable[tuple[Findings, Held]]],
        kept: list[Kind],
        request: Request,
        progress: ShowProgress,
    ) -> Outcome:
        """`kept` are the kinds of buffer that the workers hold afterwards."""
        baseline = Baseline.of(self._cluster)
        progress(Progress("opening the input"))
        with closing(Prepared(request, self._held)) as prepared:
            await prepared.open_input()
            cluster = await self._started(progress)
            failure = cluster.pool.begin_operation()
            try:
                operation = Operation(cluster, prepared, progress)
                findings, held = await tasks.unless(failure, work(operation))
                report = write_up(request, cluster, baseline, findings)
                cluster.pool.end_operation(kept)
                if request.config.dataset or request.config.local_output:
                    await cluster.pool.ask_workers(Echo(b""))  # Their folders are unlocked by then.
            except BaseException:
                cluster.connector.disconnect()
                cluster.pool.end_operation([])
                raise
        if not kept:
            return Outcome(report, None)
        self._held[cluster.pool.operation] = held
        return Outcome(report, cluster.pool.operation)
