"""A small run in which every worker, and the coordinator, multicasts to all the workers."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from netcdc import api, tasks
from netcdc.buffers import Bytes
from netcdc.config import Config
from netcdc.designs.refusals import MAX_WORKERS, refuse_above
from netcdc.errors import InputError, RunError
from netcdc.jobs.formats import Records
from netcdc.jobs.job import Context, Job, Round, Rounds, Setting
from netcdc.launch import dask
from netcdc.launch.hostfile import read_hosts
from netcdc.plans.files import write_plan
from netcdc.plans.plan import Plan, Term, Transmission
from netcdc.report import Report

FEWEST_FOR_GROUPS = 3  # What has only one receiver goes by unicast.
_DATAGRAMS = 4  # Full ones, so that a path with a smaller MTU shows.


def _pass_on(records: Bytes, context: Context) -> list[Bytes]:
    return [records]


def _gather(pieces: Sequence[Bytes], context: Context) -> Iterable[Bytes]:
    return pieces


def _rounds(sample: Any, setting: Setting) -> Rounds:
    yield Round(_pass_on, _gather, last=True)


def all_to_all(workers: int) -> Plan:
    """Each worker has a file of its own, and all reduce. The last file goes to all of them."""
    everyone = tuple(range(workers))
    sent = (
        Transmission(w, everyone[:w] + everyone[w + 1 :], (Term(0, w),))
        for w in everyone
        if workers > 1
    )
    return Plan(workers, (*((w,) for w in everyone), everyone), (everyone,), tuple(sent))


def run(config: Config) -> Report:
    workers = config.workers or _count_workers(config)
    refuse_above(MAX_WORKERS, workers, "workers")
    try:
        with tempfile.TemporaryDirectory(prefix="netcdc-doctor-") as folder:
            plan, data = Path(folder, "plan.json"), Path(folder, "data")
            write_plan(all_to_all(workers), plan)
            data.write_bytes(os.urandom((workers + 1) * _DATAGRAMS * min(config.mtu, 1 << 16)))
            options: dict[str, Any] = {**config.given, "plan": plan, "input": data, "spill": None}
            return api.run(Job("doctor", Records(1), _rounds), fetch=False, **options).report
    except OSError as error:
        raise RunError(f"Cannot write a temporary file: {error}. Set TMPDIR.") from None


def _count_workers(config: Config) -> int:
    if config.hosts:
        hosts = read_hosts(config.hosts)
        return max(len(hosts), min(FEWEST_FOR_GROUPS, sum(host.slots for host in hosts)))
    if config.dask:
        return max(FEWEST_FOR_GROUPS, tasks.run_anywhere(dask.count_workers(config.dask)))
    if config.listen:
        raise InputError("With --listen, say how many workers to wait for: add --workers K.")
    return FEWEST_FOR_GROUPS
