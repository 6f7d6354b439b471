"""One job on a cluster of its own, and the steps that a job on an open Cluster shares with it."""

import os
import tempfile
import weakref
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from netcdc import tasks
from netcdc.api import inputs
from netcdc.api.requests import prepare
from netcdc.api.results import Dataset, Handle, Result
from netcdc.errors import InputError
from netcdc.launch.start import open_coordinator
from netcdc.mapreduce.request import Request
from netcdc.progress import Progress, ShowProgress, ignore
from netcdc.report import Report, write_report
from netcdc.storage.outputs import part_name


def run(
    job: object, *, fetch: bool = True, progress: ShowProgress | None = None, **options: Any
) -> Result:
    """Run a job and return its report and output.

    `job` is a built-in name, a .py or .yaml path, a Job, or a module or mapping with `mapper` and
    `reducer`. The options are those of `netcdc run`, with underscores; `input` may also be a numpy
    array or an earlier Result. Without `output`, the parts go to a temporary folder that lasts as
    long as the Result; `fetch=False` brings only digests.
    """
    return tasks.run_anywhere(run_async(job, fetch=fetch, progress=progress, **options))


async def run_async(
    job: object, *, fetch: bool = True, progress: ShowProgress | None = None, **options: Any
) -> Result:
    """`run`, on the caller's event loop."""
    progress = progress or ignore
    async with requesting(partial(prepare, job), options, None) as request:
        with Fetching(request, fetch) as fetching:
            request = fetching.request
            if request.config.lab:
                progress(Progress("starting the lab"))
            async with open_coordinator(request.config, request.workers) as coordinator:
                report, _ = await coordinator.run(request, progress)
            return fetching.result(report, None)


@asynccontextmanager
async def requesting(
    make: Callable[..., Request], options: Mapping[str, Any], cluster: object | None
) -> AsyncIterator[Request]:
    """The request that `make` prepares, as `prepare` does, whatever kind of object its input is."""
    input = options.get("input")
    if isinstance(input, list | tuple) and any(isinstance(each, inputs.OBJECTS) for each in input):
        raise InputError(
            "input takes one array, result or dataset, not a list of them. "
            "Join the arrays, or list the files in the results' .parts."
        )
    if not isinstance(input, inputs.OBJECTS):
        yield await tasks.in_background(partial(make, options))
        return
    others = {name: value for name, value in options.items() if name != "input"}
    request = await tasks.in_background(partial(make, others, input=input))
    with ExitStack() as stack:
        if not isinstance(input, Result | Dataset):
            file = inputs.as_file(input, request.job.reads, request.config.shared_fs)
            paths = [await tasks.in_background(partial(stack.enter_context, file))]
        elif handle := inputs.held_by(cluster, input):
            paths, request = [], replace(request, held=handle.held)
        else:
            assert isinstance(input, Result)
            paths = list(map(os.fspath, input.parts))
        yield replace(request, config=replace(request.config, input=tuple(paths)))


class Fetching:
    """Gives a request a temporary output folder if it needs one, and hands that to its Result."""

    def __init__(self, request: Request, fetch: bool) -> None:
        self.request, self._temporary = request, ExitStack()
        config = request.config
        if fetch and not config.output and not config.local_output:
            if config.shared_fs:
                raise InputError("With shared_fs, give an output folder or fetch=False.")
            folder = self._temporary.enter_context(tempfile.TemporaryDirectory(prefix="netcdc-"))
            self.request = replace(request, config=replace(config, output=folder), durable=False)

    def __enter__(self) -> "Fetching":
        return self

    def __exit__(self, *_: object) -> None:
        self._temporary.close()

    def result(self, report: Report, handle: Handle | None) -> Result:
        config = self.request.config
        if config.report:
            write_report(report, config.report)
        functions = range(len(report["parts"]))
        parts = [Path(config.output, part_name(q)) for q in functions] if config.output else []
        result = Result(report, parts, handle)
        weakref.finalize(result, self._temporary.pop_all().close)
        return result
