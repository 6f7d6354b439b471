"""From a job and its options to a request. Nothing is started."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

from netcdc.api.results import Dataset
from netcdc.config import (
    CLUSTER_OPTIONS,
    LAB_OPTIONS,
    SCHEME_OPTIONS,
    Config,
    anchor_paths,
    flag,
    name_options,
    override,
    read_config,
    read_options,
)
from netcdc.errors import InputError
from netcdc.jobs.catalog import find_job
from netcdc.jobs.files import find_files
from netcdc.launch.hostfile import with_default_workers
from netcdc.mapreduce.inputs import names_input
from netcdc.mapreduce.request import Request
from netcdc.report import check_writable
from netcdc.schemes import choose
from netcdc.schemes.choice import DEFAULT_WORKERS
from netcdc.storage import datasets

_DEFAULTS = (*SCHEME_OPTIONS, "staged", "waves")  # A Cluster passes these on to its calls.
_JOB_OPTIONS = ("output", "local_output", "param", "rounds", "verify", "staged")
_READING_OPTIONS = ("encoding", "seed", "duplicates")


def prepare(
    job: object, options: Mapping[str, Any], *, cluster: Config | None = None, input: object = None
) -> Request:
    """Read the options, find the job and choose its plan, unless a dataset's placement decides.

    `input` is one that is given as an object, and not among the options.
    """
    began = time.monotonic()
    named = isinstance(job, str | os.PathLike)
    given = anchor_paths({**options, "job": job if named else None}, Path.cwd())
    if named and str(job).lower().endswith((".yaml", ".yml")):
        del given["job"]
        given = override(read_config(Path(str(job)).expanduser()), given)
        if "job" not in given:
            raise InputError(f"The config {job} names no job. Add a line like 'job: terasort'.")
    is_placed = _reads_dataset(Config.from_options(given), input)
    if cluster:
        given = _on_cluster(given, cluster, is_placed)
    config = _with_workers(Config.from_options(given), cluster, is_placed)
    _refuse_conflicts(config)
    _refuse_to_overwrite_sources(config, str(job) if named else None)
    found = find_job(config.job if named else job)
    planning = time.monotonic()
    choice = None if is_placed else choose(config, combines=found.combines, cascades=found.iterates)
    return Request(config, found, choice, time.monotonic() - planning, began)


def cluster_config(options: Mapping[str, Any]) -> Config:
    """The settings of a Cluster, with its number of workers."""
    given = anchor_paths(options, Path.cwd())
    if stray := [name for name in given if name not in (*CLUSTER_OPTIONS, *_DEFAULTS)]:
        raise InputError(f"{stray[0]} is no option of a Cluster. Give it to `place` or `run`.")
    config = with_default_workers(Config.from_options(given))
    _refuse_conflicts(config)
    return replace(config, workers=config.workers or _workers_of_scheme(config))


def refuse_job_options(options: Mapping[str, Any]) -> None:
    if stray := [name for name in name_options(options) if name in _JOB_OPTIONS]:
        raise InputError(f"{stray[0]} is no option of a placement. Give it to `run`.")


def refuse_placing_options(options: Mapping[str, Any]) -> None:
    if stray := [name for name in name_options(options) if name in (*SCHEME_OPTIONS, "waves")]:
        raise InputError(
            f"{stray[0]} cannot change a kept dataset. Give it to `run`, or place the input again."
        )


def refuse_moved_paths(config: Config, started_in: str | None) -> None:
    """Workers stay in the folder where they started, so a relative path would name other files."""
    have_own_folder = config.dask or (config.listen and not config.hosts)
    if have_own_folder or os.getcwd() == started_in:
        return
    for path in filter(None, (*config.local_input, config.local_output, config.dataset)):
        if not os.path.isabs(os.path.expanduser(path)):
            raise InputError(
                f"{path} is a path on the workers, which started in {started_in}, "
                "and the current folder has changed since. Give an absolute path."
            )


def _reads_dataset(config: Config, input: object) -> bool:
    """Whether the input is placed already. Options that would then mean nothing are refused."""
    if input is not None and names_input(config):
        raise InputError("Give only one of input, records and local_input.")
    if isinstance(input, Dataset) and config.dataset:
        raise InputError("Give either a Dataset as input, or dataset=DIR.")
    is_kept = bool(config.dataset) and input is None and not names_input(config)
    if not (is_kept or isinstance(input, Dataset)):
        return False
    if stray := [name for name in _READING_OPTIONS if name in config.given]:
        raise InputError(f"{flag(stray[0])} applies only as input is placed. Leave it out.")
    return True


def _on_cluster(given: dict[str, Any], cluster: Config, is_placed: bool) -> dict[str, Any]:
    for name, value in read_options(given).items():
        if name in CLUSTER_OPTIONS and value != getattr(cluster, name):
            raise InputError(
                f"{name} is set for the whole cluster. "
                "Give it to netcdc.Cluster(...), not to one call."
            )
    inherited = dict(cluster.given)
    if is_placed or given.keys() & set(SCHEME_OPTIONS):
        inherited = {name: value for name, value in inherited.items() if name not in SCHEME_OPTIONS}
    return inherited | given


def _with_workers(config: Config, cluster: Config | None, is_placed: bool) -> Config:
    if cluster:
        return replace(config, workers=cluster.workers)
    if not is_placed:
        return with_default_workers(config)
    if not (config.workers or config.design or config.plan):
        # Where this machine sees the workers' folder, that says how many to start.
        config = replace(config, workers=datasets.count_workers(str(config.dataset)))
    config = with_default_workers(config)
    return replace(config, workers=config.workers or _workers_of_scheme(config))


def _workers_of_scheme(config: Config) -> int:
    return choose(config).plan.workers if config.design or config.plan else DEFAULT_WORKERS


def _refuse_conflicts(config: Config) -> None:
    ways = [name for name in ("hosts", "dask", "lab") if getattr(config, name)]
    if config.lab and config.listen:
        ways.append("listen")
    if len(ways) > 1:
        raise InputError(f"{' and '.join(map(flag, ways))} each start workers. Keep one.")
    if not config.lab and (stray := [name for name in LAB_OPTIONS if getattr(config, name)]):
        raise InputError(f"{flag(stray[0])} describes a test network. Add --lab netns.")
    if config.duplicates and not config.local_input:
        raise InputError("--duplicates is about the files of --local-input. Leave it out.")
    folders = {name: getattr(config, name) for name in ("output", "local_output", "dataset")}
    for one, other in combinations(filter(folders.get, folders), 2):
        if os.path.realpath(folders[one]) == os.path.realpath(folders[other]):
            raise InputError(f"{flag(one)} and {flag(other)} name one folder. Give each its own.")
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
