"""The coordinator as a process on a lab's host.

Its launcher writes the token and a pickled request to its input, and reads lines of JSON back.
The run is interrupted when that input closes.
"""

import asyncio
import gc
import json
import logging
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from netcdc.errors import NetcdcError, RunError
from netcdc.jobs.catalog import find_job
from netcdc.launch.conduct import conduct
from netcdc.runtime import tasks
from netcdc.runtime.greeting import Greeting
from netcdc.runtime.request import Request


class _Forward(logging.Handler):
    def __init__(self, say: Callable[[str, Any], None]) -> None:
        super().__init__(logging.WARNING)
        self._say = say

    def emit(self, record: logging.LogRecord) -> None:
        self._say("log", record.getMessage())


async def _launcher_gone() -> None:
    closed, loop = asyncio.Event(), asyncio.get_running_loop()
    loop.add_reader(sys.stdin.fileno(), closed.set)
    await closed.wait()
    loop.remove_reader(sys.stdin.fileno())
    raise RunError("The launcher has gone.")


def main() -> None:
    gc.freeze()  # The launcher waits for our exit, which would otherwise scan every module.
    # What a job prints must not mix with the lines for the launcher.
    lines = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def say(kind: str, value: Any) -> None:
        with suppress(BrokenPipeError), open(lines, "w", closefd=False) as file:
            print(json.dumps([kind, value]), file=file)

    say("greeting", Greeting.of_this_process())
    logging.getLogger("netcdc").addHandler(_Forward(say))
    token = sys.stdin.buffer.readline().decode().strip()
    try:
        config, job, *rest = pickle.load(sys.stdin.buffer)
        request = Request(config, job or find_job(config.job), *rest)
        work = conduct(request, lambda step: say("progress", step), token)
        say("report", tasks.run(tasks.unless(_launcher_gone(), work)))
    except NetcdcError as error:
        say("error", [type(error).__name__, str(error)])


if __name__ == "__main__":
    main()
