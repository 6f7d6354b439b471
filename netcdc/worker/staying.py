"""`netcdc worker --stay`: a parent that starts a new worker process for each run.

A run can leave its worker stuck, killed or changed by the job, so no process serves two. Each is
started afresh, and so reads the token file and the installed packages as they are by then.
"""

import asyncio
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from subprocess import PIPE

INTERRUPTED = 128 + signal.SIGINT  # The status of a worker that was itself told to end.
_PAUSE_SECONDS = 1.0  # So that a failure that repeats does not spin.


def stay(commands: Sequence[Sequence[str]]) -> None:
    """Keep each command running, until it or this process is interrupted."""

    async def keep_all() -> None:
        async with asyncio.TaskGroup() as group:
            for command in commands:
                group.create_task(_keep(command))

    with suppress(KeyboardInterrupt):
        asyncio.run(keep_all())


async def _keep(command: Sequence[str]) -> None:
    while (status := await _serve_one_run(command)) != INTERRUPTED:
        if status < 0:
            ending = signal.strsignal(-status)
            print(f"netcdc worker: {ending}. A new process waits for a run.", file=sys.stderr)
        if status:
            await asyncio.sleep(_PAUSE_SECONDS)


async def _serve_one_run(command: Sequence[str]) -> int:
    worker = await asyncio.create_subprocess_exec(*command, stdin=PIPE)
    assert worker.stdin
    try:
        return await worker.wait()
    finally:
        worker.stdin.close()  # Its heartbeat then kills it, if it is too busy to end.
        with suppress(ProcessLookupError):
            worker.terminate()
        await worker.wait()
