"""One run with a time limit, in a process of its own.

A coordinator runs some of the job's code itself. In the sweep's process, code that hangs could not
be stopped, and would slow every later run.
"""

import asyncio
import logging
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import cloudpickle

from netcdc import api, tasks
from netcdc.errors import NetcdcError, RunError
from netcdc.launch.local import import_path
from netcdc.progress import Progress
from netcdc.report import Report
from netcdc.sweeps.grid import Options

GRACE_SECONDS = 30  # To take down workers and a lab.
_LONGEST_ALARM = 2**31 - 1

log = logging.getLogger("netcdc")


def run_limited(options: Options, timeout: float) -> Report:
    with tempfile.TemporaryDirectory(prefix="netcdc-") as scratch:
        order, outcome = Path(scratch, "order"), Path(scratch, "outcome")
        alarm = min(math.ceil(timeout + GRACE_SECONDS), _LONGEST_ALARM)
        order.write_bytes(cloudpickle.dumps((options, timeout, alarm, log.getEffectiveLevel())))
        command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]
        # In a session of its own, so that Ctrl-C reaches it once and not twice.
        process = subprocess.Popen(
            [*command, order, outcome], env=os.environ | import_path(), start_new_session=True
        )
        try:
            status = process.wait()
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()
        if status == -signal.SIGALRM:
            raise _too_long(timeout, "its coordinator did not answer")
        if status:
            raise RunError(f"The run's process ended with status {status}. See its message above.")
        result: Report | NetcdcError = pickle.loads(outcome.read_bytes())
    if isinstance(result, NetcdcError):
        raise result
    return result


def _too_long(timeout: float, state: str) -> RunError:
    return RunError(f"Stopped after {timeout:g} s; {state}. If it is only slow, raise --timeout.")


async def _run(options: Options, timeout: float) -> Report:
    steps = [Progress("planning")]
    try:
        async with asyncio.timeout(timeout) as limit:
            return (await api.run_async(fetch=False, progress=steps.append, **options)).report
    except TimeoutError:
        if limit.expired():
            raise _too_long(timeout, f"its last step was {steps[-1].phase!r}") from None
        raise


def main() -> None:
    order, outcome = map(Path, sys.argv[1:])
    options, timeout, alarm, level = pickle.loads(order.read_bytes())
    signal.alarm(alarm)  # Ends this process even while the job holds Python's lock.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's & leaves it ignored.
    logging.basicConfig(format="netcdc: %(message)s")
    log.setLevel(level)
    try:
        outcome.write_bytes(pickle.dumps(tasks.run(_run(options, timeout))))
    except NetcdcError as error:
        outcome.write_bytes(pickle.dumps(error))
    except KeyboardInterrupt:
        sys.exit(1)
