"""Running a job from Python. The command line is a thin layer over this."""

import json
import os
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from netcdc.config import Config, anchor_paths, flag, override, read_config
from netcdc.errors import InputError
from netcdc.jobs.catalog import find_job
from netcdc.jobs.files import find_files
from netcdc.launch.conduct import conduct
from netcdc.launch.hostfile import with_default_workers
from netcdc.report import Report, check_writable, write_report
from netcdc.runtime import tasks
from netcdc.runtime.outputs import part_name
from netcdc.runtime.progress import Progress
from netcdc.runtime.request import Request
from netcdc.schemes import choose

_LAB_OPTIONS = ("topology", "rate", "loss", "delay", "queue", "links", "pcap", "image")


@dataclass(frozen=True)
class Result:
    report: Report = field(repr=False)  # It would fill a notebook's screen.
    parts: list[Path]  # One file for each function. Empty if the output was not fetched.

    @property
    def outputs(self) -> list[bytes]:
        return [part.read_bytes() for part in self._fetched()]

    def lines(self) -> Iterator[str]:
        """The lines of a text output, without their ends."""
        for part in self._fetched():
            with part.open(encoding="utf-8", newline="\n") as file:
                try:
                    yield from (line.removesuffix("\n") for line in file)
                except UnicodeDecodeError:
                    raise self._is_not("text", "outputs") from None

    def pairs(self) -> Iterator[tuple[Any, Any]]:
        """The output of a key/value job. Keys that were tuples are tuples again."""
        for line in self.lines():
            try:
                key, value = map(json.loads, line.split("\t"))
            except ValueError:
                raise self._is_not("JSON keys and values", "lines()") from None
            yield _hashable(key), value

    def _fetched(self) -> list[Path]:
        if not self.parts:
            raise InputError("The output was not fetched. Run without fetch=False or local_output.")
        return self.parts

    def _is_not(self, kind: str, remedy: str) -> InputError:
        return InputError(f"The output of {self.report['job']} is not {kind}. Use .{remedy}.")


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def run(
    job: object,
    *,
    fetch: bool = True,
    progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Result:
    """Run a job and return its report and output.

    `job` is a built-in name, a .py or .yaml path, a Job, or a module or mapping with `mapper` and
    `reducer`. The options are those of `netcdc run`, with underscores. Without `output`, the parts
    go to a temporary folder that lasts as long as the Result; `fetch=False` brings only digests.
    """
    return tasks.run_anywhere(run_async(job, fetch=fetch, progress=progress, **options))


async def run_async(
    job: object,
    *,
    fetch: bool = True,
    progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Result:
    """`run`, on the caller's event loop."""
    request = await tasks.in_background(lambda: prepare(job, options))
    config = request.config
    with ExitStack() as scratch:
        if fetch and not config.output and not config.local_output:
            if config.shared_fs:
                raise InputError("With shared_fs, give an output folder or fetch=False.")
            folder = scratch.enter_context(tempfile.TemporaryDirectory(prefix="netcdc-"))
            request = replace(request, config=replace(config, output=folder))
        result = await _carry_out(request, progress or (lambda _: None))
        weakref.finalize(result, scratch.pop_all().close)
    return result


async def _carry_out(request: Request, progress: Callable[[Progress], None]) -> Result:
    config = request.config
    if config.lab:
        from netcdc.launch.lab import conduct_in_lab

        report = await conduct_in_lab(request, progress)
    else:
        report = await conduct(request, progress)
    if config.report:
        write_report(report, config.report)
    functions = range(len(report["parts"]))
    parts = [Path(config.output, part_name(q)) for q in functions] if config.output else []
    return Result(report, parts)


def prepare(job: object, options: dict[str, Any]) -> Request:
    """Read the options, find the job and choose its plan. Nothing is started."""
    began = time.monotonic()
    named = isinstance(job, str | os.PathLike)
    given = anchor_paths({**options, "job": job if named else None}, Path.cwd())
    if named and str(job).lower().endswith((".yaml", ".yml")):
        del given["job"]
        given = override(read_config(Path(str(job)).expanduser()), given)
        if "job" not in given:
            raise InputError(f"The config {job} names no job. Add a line like 'job: terasort'.")
    config = with_default_workers(Config.from_options(given))
    _refuse_conflicts(config)
    _refuse_to_overwrite_sources(config, str(job) if named else None)
    found = find_job(config.job if named else job)
    planning = time.monotonic()
    choice = choose(config, combines=found.combines, cascades=found.iterates)
    return Request(config, found, choice, time.monotonic() - planning, began)


def _refuse_conflicts(config: Config) -> None:
    ways = [name for name in ("hosts", "dask", "lab") if getattr(config, name)]
    if config.lab and config.listen:
        ways.append("listen")
    if len(ways) > 1:
        raise InputError(f"{' and '.join(map(flag, ways))} each start workers. Keep one.")
    if not config.lab and (stray := [name for name in _LAB_OPTIONS if getattr(config, name)]):
        raise InputError(f"{flag(stray[0])} describes a test network. Add --lab netns.")
    if config.report:
        check_writable(config.report)


def _refuse_to_overwrite_sources(config: Config, job: str | None) -> None:
    for name in ("report", "pcap"):
        target = getattr(config, name)
        if not (target and os.path.isfile(target)):
            continue
        named = (job, config.job, config.design, config.plan, config.hosts)
        sources = [*filter(None, named), *find_files(config.input)]
        if os.path.realpath(target) in map(os.path.realpath, sources):
            raise InputError(f"{flag(name)} {target} is a file that the run reads. Name another.")
