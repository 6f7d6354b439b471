"""Coded shuffles from combinatorial designs. Names load on first use, to keep start-up short."""

import importlib

__version__ = "0.3.0"

TYPE_CHECKING = False  # `typing` is slow to import, and Ctrl-C cannot be caught this early.
if TYPE_CHECKING:
    from typing import Any

    from netcdc.api import Result, run, run_async
    from netcdc.api.cluster import Cluster
    from netcdc.api.results import Dataset
    from netcdc.errors import (
        CheckError,
        InputError,
        JobError,
        NetcdcError,
        NetworkError,
        NoSuchScheme,
        RunError,
        WorkerLost,
    )
    from netcdc.jobs.arrays import pack_arrays, unpack_arrays
    from netcdc.jobs.formats import Array, Band, Lines, Records, Rows
    from netcdc.jobs.job import Context, Job, Round, Setting
    from netcdc.jobs.keyvalue import Stage, StageContext, chain, keyvalue
    from netcdc.plans.files import read_plan, write_plan
    from netcdc.plans.measures import load, lower_bound
    from netcdc.plans.plan import Plan, Term, Transmission
    from netcdc.plans.summary import summarise
    from netcdc.plans.verifier import verify
    from netcdc.schemes.choice import build_plan
    from netcdc.schemes.comparison import compare
    from netcdc.sweeps import Sweep, sweep

_MODULES = {
    "api": "Result run run_async",
    "api.cluster": "Cluster",
    "api.results": "Dataset",
    "errors": (
        "CheckError InputError JobError NetcdcError NetworkError NoSuchScheme RunError WorkerLost"
    ),
    "jobs.arrays": "pack_arrays unpack_arrays",
    "jobs.formats": "Array Band Lines Records Rows",
    "jobs.job": "Context Job Round Setting",
    "jobs.keyvalue": "Stage StageContext chain keyvalue",
    "plans.files": "read_plan write_plan",
    "plans.measures": "load lower_bound",
    "plans.plan": "Plan Term Transmission",
    "plans.summary": "summarise",
    "plans.verifier": "verify",
    "schemes.choice": "build_plan",
    "schemes.comparison": "compare",
    "sweeps": "Sweep sweep",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

__all__ = [
    "Array",
    "Band",
    "CheckError",
    "Cluster",
    "Context",
    "Dataset",
    "InputError",
    "Job",
    "JobError",
    "Lines",
    "NetcdcError",
    "NetworkError",
    "NoSuchScheme",
    "Plan",
    "Records",
    "Result",
    "Round",
    "Rows",
    "RunError",
    "Setting",
    "Stage",
    "StageContext",
    "Sweep",
    "Term",
    "Transmission",
    "WorkerLost",
    "build_plan",
    "chain",
    "compare",
    "keyvalue",
    "load",
    "lower_bound",
    "pack_arrays",
    "read_plan",
    "run",
    "run_async",
    "summarise",
    "sweep",
    "unpack_arrays",
    "verify",
    "write_plan",
]


def __getattr__(name: str) -> "Any":
    if name not in _HOMES:
        raise AttributeError(f"module 'netcdc' has no attribute {name!r}")
    return getattr(importlib.import_module(f"netcdc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
