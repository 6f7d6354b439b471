"""What runs may share without changing a measurement, and how their reports account for it."""

import os
from dataclasses import dataclass

from netcdc.config import CLUSTER_OPTIONS
from netcdc.jobs import formats, sources
from netcdc.jobs.files import find_files
from netcdc.launch.start_cost import StartCost
from netcdc.mapreduce import sizing
from netcdc.mapreduce.request import Request
from netcdc.report import Report, SharedCost, wire_total

_INPUT_OPTIONS = ("input", "encoding", "records", "seed", "shared_fs", "waves", "staged")
_ROOM = 4  # Shared input takes at most a quarter of what a run may place before its job.


@dataclass(frozen=True)
class Sharing:
    """Runs with equal `workers` may share those, and then placed input if that is equal too."""

    workers: str = ""
    input: str | None = None  # None if the run must place its own.

    @classmethod
    def of(cls, request: Request) -> "Sharing":
        config = request.config
        # To give an option its default can matter: --mtu then overrules the probes.
        given = [name for name in CLUSTER_OPTIONS if name in config.given and name != "workers"]
        options = {name: getattr(config, name) for name in given}
        # A library may read the job's variables only once, as a worker imports it.
        workers = repr([request.workers, options, request.job.environment])
        return cls(workers, _input_key(request))


def _input_key(request: Request) -> str | None:
    """All that decides the slices, their holders and the number of waves, but for the map."""
    config, job = request.config, request.job
    assert request.choice
    # Workers' own files may change unseen, and a full check would fetch placed input again.
    if config.local_input or config.verify == "full":
        return None
    if config.records is None:
        size = sum(map(os.path.getsize, find_files(config.input)))
    else:
        size = sources.generated(job, config.records, config.seed).size
    if not is_small(size, request):
        return None
    job_makes_slices = config.records is not None or type(job.reads).__module__ != formats.__name__
    return repr(
        [
            [getattr(config, name) for name in _INPUT_OPTIONS],
            job.reads.describe(),
            config.job if job_makes_slices else None,
            job.combines,
            request.choice.plan.files,
            request.choice.plan.functions,  # They decide the size of waves, and the seats.
        ]
    )


def is_small(size: int, request: Request) -> bool:
    assert request.choice
    return sizing.fits_in_memory(_ROOM * size, request.choice.plan, request.config)


def can_stand_in(placement: Report, request: Request) -> bool:
    """Whether a placement went as any run's own would. Files may grow as they are read."""
    is_usual = not (placement["lost_workers"] or placement["network"]["over_tcp"])
    return is_usual and not _spilled(placement) and is_small(placement["bytes"]["input"], request)


def ran_as_if_alone(report: Report, placement: Report) -> bool:
    """A map that expands asks for more waves, and input that is held may have made a run spill."""
    return report["waves"] == placement["waves"] and not _spilled(report)


def _spilled(report: Report) -> bool:
    return any(row.get("spilled") for row in report["per_worker"])


def enter_start(report: Report, seconds: float, cost: StartCost) -> None:
    kernel = cost.kernel
    report["shared"] = {
        "workers": SharedCost(
            seconds=seconds,
            placement=0,
            control=cost.control,
            kernel=kernel.bytes if kernel else None,
        ),
        "input": None,
    }
    report["seconds"]["start"] += seconds
    _add(report, report["shared"]["workers"])
    if kernel:
        _add_frames(report, kernel.packets, kernel.drops, kernel.dropped_bytes)


def enter_placement(report: Report, placement: Report) -> None:
    counts, seconds = placement["bytes"], placement["seconds"]
    report["shared"]["input"] = cost = SharedCost(
        seconds=seconds["total"],
        placement=counts["placement"],
        control=counts["control"],
        kernel=counts["kernel"],
    )
    report["dataset"] = None
    report["per_round"][0]["placement"] += counts["placement"]
    report["seconds"]["start"] += seconds["start"]  # Opening the input.
    report["seconds"]["placement"] += seconds["placement"]
    _add(report, cost)
    if lab := placement["lab"]:
        _add_frames(report, lab["kernel_packets"], lab["queue_drops"], lab["queue_dropped_bytes"])


def _add(report: Report, cost: SharedCost) -> None:
    counts = report["bytes"]
    report["seconds"]["total"] += cost["seconds"]
    counts["placement"] += cost["placement"]
    counts["control"] += cost["control"]
    if lab := report["lab"]:
        assert counts["kernel"] is not None and cost["kernel"] is not None
        counts["kernel"] = kernel = counts["kernel"] + cost["kernel"]
        lab["kernel_over_ledger"] = kernel / wire_total(report)


def _add_frames(report: Report, sent: int, drops: int, dropped_bytes: int) -> None:
    lab = report["lab"]
    assert lab
    lab["kernel_packets"] += sent
    lab["queue_drops"] += drops
    lab["queue_dropped_bytes"] += dropped_bytes
