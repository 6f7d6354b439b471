"""Workers as subprocesses of a Dask cluster's workers. Dask only starts them, and moves no data."""

import asyncio
import importlib
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from importlib import metadata
from itertools import chain, zip_longest
from typing import Any
from urllib.parse import urlsplit

from netcdc import __version__, tasks
from netcdc.errors import InputError, NetworkError
from netcdc.launch import agent, dask_helper
from netcdc.launch.hostfile import spread
from netcdc.launch.remote_agent import INSTALL, RemoteAgent, running_agents
from netcdc.launch.spec import WORKER_ENVIRONMENT, LaunchSpec, Watch

_CONNECT_SECONDS, _EXIT_SECONDS = 5, 4.0


@asynccontextmanager
async def launch(spec: LaunchSpec) -> AsyncIterator[Watch]:
    async with _connected(str(spec.config.dask)) as (client, places):
        shares = spread(spec.workers, [spec.workers] * len(places))
        agents = [_DaskAgent(client, *pair) for pair in zip(places, shares, strict=True) if pair[1]]
        async with running_agents(agents, spec) as watch:
            yield watch


async def count_workers(scheduler: str) -> int:
    async with _connected(scheduler) as (_, places):
        return len(places)


@asynccontextmanager
async def _connected(scheduler: str) -> AsyncIterator[tuple[Any, list[str]]]:
    """A client, and its workers' addresses with each machine named once before any is twice."""
    try:
        distributed = await tasks.in_background(lambda: importlib.import_module("distributed"))
    except ImportError:
        raise InputError("--dask needs dask.distributed. Install netcdc[dask].") from None
    client = None
    try:
        try:
            client = distributed.Client(
                scheduler, asynchronous=True, timeout=_CONNECT_SECONDS, set_as_default=False
            )
            await client
            places = sorted(await client.nthreads())
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Bad --dask {scheduler!r}: {error}. Write it like tcp://HOST:8786."
            ) from None
        except (OSError, RuntimeError) as error:
            raise NetworkError(
                f"Cannot reach the Dask scheduler at {scheduler}: {error}. "
                "Check that it is running, and give the address that it printed."
            ) from None
        if not places:
            raise NetworkError(f"The Dask cluster at {scheduler} has no workers. Scale it up.")
        by_machine = defaultdict(list)
        for place in places:
            by_machine[urlsplit(place).hostname].append(place)
        yield client, list(filter(None, chain(*zip_longest(*by_machine.values()))))
    finally:
        if client is not None:
            with suppress(OSError):
                await asyncio.wait_for(client.close(), _EXIT_SECONDS)


class _DaskAgent(RemoteAgent):
    def __init__(self, client: Any, place: str, processes: int) -> None:
        super().__init__(f"the Dask worker {place}", processes)
        self.address = urlsplit(place).hostname
        self._client, self._place, self._id = client, place, secrets.token_hex(8)
        self._ended = asyncio.Event()
        self._task: object = None  # Dask forgets a task that nobody refers to.

    async def lines(self) -> AsyncIterator[bytes]:
        try:
            await self._call(dask_helper.start, agent.ARGUMENTS, WORKER_ENVIRONMENT)
            self._task = self._client.submit(
                dask_helper.wait_for_exit, self._id, workers=[self._place]
            )
            while True:
                for line in await self._call(dask_helper.read):
                    if not line:
                        return
                    yield line
        finally:
            self._ended.set()

    async def write(self, line: bytes) -> None:
        await self._call(dask_helper.write, line)

    async def remedy(self, printed: str) -> str:
        return f"{INSTALL}, for the Python that runs Dask."

    async def close(self) -> None:
        with suppress(NetworkError, TimeoutError):  # Its workers also end with the coordinator.
            async with asyncio.timeout(_EXIT_SECONDS):
                if not self._ended.is_set():
                    await self._call(dask_helper.stop)
                    await self._ended.wait()

    async def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            answers = await self._client.run(function, self._id, *arguments, workers=[self._place])
        except Exception as error:  # Whatever the worker raised, perhaps only as text.
            missing = "netcdc" in str(error)
            if missing and (version := await self._version()) not in (None, __version__):
                raise NetworkError(f"It has netcdc {version}. {await self.remedy('')}") from None
            remedy = await self.remedy("") if missing else "See that Dask worker's log."
            raise NetworkError(f"{str(error) or repr(error)}\n  {remedy}") from None
        return answers[self._place]

    async def _version(self) -> str | None:
        """Of its netcdc, which may be too old to start an agent that would say so."""
        with suppress(Exception):
            answers = await self._client.run(metadata.version, "netcdc", workers=[self._place])
            return str(answers[self._place])
        return None
