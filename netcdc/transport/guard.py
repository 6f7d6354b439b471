"""For callbacks and tasks that nobody awaits.

The event loop would only log their errors. One that raises may have dropped data, and the run must
then fail and not wait for it. The loop's own handler is no place for that: it may be the caller's.
"""

import asyncio
import traceback
from collections.abc import Callable, Coroutine
from typing import Any, TypeVarTuple

from netcdc.errors import NetcdcError, RunError

Arguments = TypeVarTuple("Arguments")


def explain(error: BaseException) -> NetcdcError:
    """Any error, as one that can be shown to the user."""
    if isinstance(error, NetcdcError):
        return error
    if isinstance(error, MemoryError):
        return RunError("Out of memory. Lower --memory, or add workers.")
    return RunError(f"netcdc broke down:\n{''.join(traceback.format_exception(error))}")


class Guard:
    def __init__(self, fail: Callable[[NetcdcError], None]) -> None:
        self._fail = fail

    def call(self, callback: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
        try:
            callback(*arguments)
        except Exception as error:
            self._fail(explain(error))

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        task.add_done_callback(self._check)
        return task

    def _check(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            self.call(task.result)
