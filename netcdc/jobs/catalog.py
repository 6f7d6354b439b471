"""Finding a job: by a built-in name, in a file, or among Python objects."""

import decimal
import importlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from netcdc.documents import read_text
from netcdc.errors import InputError, NetcdcError, unknown
from netcdc.jobs import shipping
from netcdc.jobs.calls import describe
from netcdc.jobs.job import Job
from netcdc.jobs.keyvalue import keyvalue
from netcdc.usercode import environment
from netcdc.usercode.script import Script

BUILT_IN = ("terasort", "wordcount", "pagerank", "fft2")


def preload() -> None:
    """Import all that a round may refer to, so that forked workers share it."""
    for name in BUILT_IN:
        _built_in(name)


def find_job(job: object) -> Job:
    """The job for a built-in name, a .py path, a Job, or a module, mapping or namespace."""
    if isinstance(job, str) and job.lower() in BUILT_IN:
        return _built_in(job.lower())
    script = None
    if isinstance(job, str | Path):
        path = Path(job).expanduser()
        if path.suffix.lower() != ".py":
            raise unknown("job", str(job), (*BUILT_IN, "FILE.py"))
        script = Script(path)
        found = _defined_by(_run_file(path, script), path.stem, f"The job file {path}")
        found = replace(found, environment=environment.set_by_jobs())
    elif isinstance(job, Job):
        found = job
    else:
        names = job if isinstance(job, Mapping) else {n: getattr(job, n) for n in dir(job)}
        found = _defined_by(names, getattr(job, "__name__", "job"), "The job")
    # Only rounds must travel, and the Driver reports one that cannot.
    with suppress(Exception):
        found = replace(found, listing=shipping.prepare(found) or found.listing)
    # A sweep knows a job by its listing, and a helper's constants are in no function's lines.
    digests = script.digests if script else {}
    helpers = {(file, b"", 0): (file, digest) for file, digest in digests.items()}
    return replace(found, listing={**found.listing, **helpers})


def _built_in(name: str) -> Job:
    job: Job = importlib.import_module(f"netcdc.jobs.builtin.{name}").job
    return job


def _run_file(path: Path, script: Script) -> dict[str, Any]:
    try:
        with decimal.localcontext(), environment.noting_changes():
            before = _decimal_settings()
            names = script.run(read_text(path, "job file"), "__netcdc_job__")
            after = _decimal_settings()
    except NetcdcError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"The job file {path} did not load:\n{describe(error, {})}") from None
    if after != before:
        raise InputError(
            f"The job file {path} changes the decimal context as it loads, which the workers "
            "would not see. Use decimal.localcontext inside the functions that compute."
        )
    return names


def _decimal_settings() -> str:
    context = decimal.getcontext().copy()
    context.clear_flags()  # These only record what has been computed.
    return repr(context)


def _defined_by(names: Mapping[str, Any], name: str, subject: str) -> Job:
    if isinstance(job := names.get("job"), Job):
        return job
    if missing := [role for role in ("mapper", "reducer") if not callable(names.get(role))]:
        raise InputError(
            f"{subject} has no {' and no '.join(missing)}. Define mapper(line) and "
            "reducer(key, values), or set `job` to a netcdc.Job or a netcdc.chain(...)."
        )
    functions = names["mapper"], names["reducer"], names.get("combiner")
    return keyvalue(*functions, reads=names.get("reads"), name=name)
