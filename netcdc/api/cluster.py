"""Workers that stay, for many jobs and for input that is placed once."""

import asyncio
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from netcdc.api import requests
from netcdc.api.results import Dataset, Handle, Result
from netcdc.api.running import Fetching, requesting
from netcdc.api.session import Session, contained
from netcdc.errors import InputError
from netcdc.jobs.formats import Array, Format, Lines
from netcdc.jobs.job import Job
from netcdc.launch.start import open_coordinator
from netcdc.mapreduce.request import Coordinates
from netcdc.progress import ShowProgress
from netcdc.report import write_report

T = TypeVar("T")


class Cluster:
    """Starts workers once. It takes the worker, transport and lab options of `netcdc.run`.

    with netcdc.Cluster(workers=7) as cluster:
        books = cluster.place("books/")
        counts = cluster.run("wordcount", input=books)

    The workers start with the `with` block or at the first call, and end at `close`. Calls from
    several threads or tasks take turns. One that fails or is interrupted leaves the cluster and its
    datasets as they were. Each method has an `_async` twin, for `async with`.
    """

    def __init__(self, *, mounts: Sequence[str | PathLike[str]] = (), **options: Any) -> None:
        """In the Docker lab, the hosts see `mounts`, the current folder and the temporary one."""
        self._config = config = requests.cluster_config(options)
        self.workers = config.workers or 0
        usual = [Path(tempfile.gettempdir()), Path.cwd()]
        folders = [*map(Path, mounts), *(folder for folder in usual if folder != folder.parent)]
        self._session = Session(partial(open_coordinator, config, self.workers, folders))
        self._finalizer = weakref.finalize(self, self._session.close)

    def __repr__(self) -> str:
        state = "open" if self._finalizer.alive else "closed"
        return f"<netcdc.Cluster of {self.workers} workers, {state}>"

    def __enter__(self) -> Self:
        self._session.call(self._started)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        await self._session.call_async(self._started)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close_async()

    def place(
        self,
        input: object = None,
        *,
        reads: object = None,
        progress: ShowProgress | None = None,
        **options: Any,
    ) -> Dataset:
        """Bring input to its holders. The options are those of the input and the scheme.

        `reads` is its format, or a job whose format it is to have: `Lines()` by default, and
        `Array()` for an array. With `dataset=DIR` it is kept on the workers' disks, and without
        input, the one that is kept there is opened.
        """
        return self._session.call(partial(self._place, input, reads, progress, options))

    async def place_async(
        self,
        input: object = None,
        *,
        reads: object = None,
        progress: ShowProgress | None = None,
        **options: Any,
    ) -> Dataset:
        return await self._session.call_async(partial(self._place, input, reads, progress, options))

    def run(
        self,
        job: object,
        *,
        fetch: bool = True,
        progress: ShowProgress | None = None,
        **options: Any,
    ) -> Result:
        """As `netcdc.run`. `input` may also be a Dataset, and a Result stays on the workers."""
        return self._session.call(partial(self._run, job, fetch, progress, options))

    async def run_async(
        self,
        job: object,
        *,
        fetch: bool = True,
        progress: ShowProgress | None = None,
        **options: Any,
    ) -> Result:
        return await self._session.call_async(partial(self._run, job, fetch, progress, options))

    def close(self) -> None:
        """End the workers, and with them every dataset that is not kept in a folder."""
        self._finalizer()

    async def close_async(self) -> None:
        await asyncio.to_thread(self.close)

    async def _started(self, coordinator: Coordinates) -> None:
        pass

    async def _place(
        self,
        input: object,
        reads: object,
        progress: ShowProgress | None,
        options: dict[str, Any],
        coordinator: Coordinates,
    ) -> Dataset:
        if isinstance(input, Dataset):
            raise InputError("The dataset is placed already. Place its input with the new options.")
        requests.refuse_job_options(options)
        if isinstance(reads, type) and issubclass(reads, Format):
            raise InputError(f"A format needs its brackets, as in reads={reads.__name__}(...).")
        reads = reads or (Array() if isinstance(input, np.ndarray) else Lines())
        job = Job("place", reads, iter) if isinstance(reads, Format) else reads  # type: ignore[arg-type]
        make = partial(requests.prepare, job, cluster=self._config)
        async with requesting(make, options | {"input": input}, self._session) as request:
            requests.refuse_moved_paths(request.config, self._session.started_in)
            if not request.choice:
                requests.refuse_placing_options(options)
            report, held = await coordinator.place(request, contained(progress))
        dataset = Dataset(report, report["bytes"]["input"], self._handle(held))
        if request.config.report:
            write_report(report, request.config.report)
        return dataset

    async def _run(
        self,
        job: object,
        fetch: bool,
        progress: ShowProgress | None,
        options: dict[str, Any],
        coordinator: Coordinates,
    ) -> Result:
        make = partial(requests.prepare, job, cluster=self._config)
        async with requesting(make, options, self._session) as request:
            requests.refuse_moved_paths(request.config, self._session.started_in)
            with Fetching(replace(request, holds_output=True), fetch) as fetching:
                report, held = await coordinator.run(fetching.request, contained(progress))
                return fetching.result(report, self._handle(held))

    def _handle(self, held: int | None) -> Handle:
        assert held is not None
        return Handle(self._session, held, self._session.release)
