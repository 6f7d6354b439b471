"""A coordinator on a thread of its own, so that it hears its workers between the user's calls."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeVar

from netcdc import tasks
from netcdc.errors import InputError, RunError
from netcdc.mapreduce.request import Coordinates
from netcdc.progress import Progress, ShowProgress, ignore

T = TypeVar("T")
Work = Callable[[Coordinates], Awaitable[T]]


class _Exit(Exception):
    """Carries its cause to the caller. SystemExit and its like would stop the session's loop."""


def contained(progress: ShowProgress | None) -> ShowProgress:
    """The user's function, made safe to call on a session's thread."""

    def show(step: Progress) -> None:
        try:
            (progress or ignore)(step)
        except (SystemExit, KeyboardInterrupt) as error:
            raise _Exit from error

    return show


class Session:
    """Any thread or event loop may call it. Calls take turns, and the first starts the workers.

    A call that is interrupted or cancelled has been cleaned up after by the time that it raises.
    If the workers cannot be started, the session closes.
    """

    def __init__(self, opening: Callable[[], AbstractAsyncContextManager[Coordinates]]) -> None:
        self.started_in: str | None = None  # The current folder as the workers were started.
        self._opening = opening
        self._thread = threading.Thread(target=lambda: tasks.run(self._serve()), daemon=True)
        self._lock = threading.RLock()  # For starting and closing.
        self._is_closed = False
        self._serving: Future[asyncio.Task[Any]] = Future()
        self._opened: Future[Coordinates] = Future()
        self._turn = asyncio.Lock()
        self._calls: set[asyncio.Task[None]] = set()

    def call(self, work: Work[T]) -> T:
        if threading.current_thread() is self._thread:
            raise InputError("A progress function cannot use its own Cluster.")
        outcome, cancel = self._submit(work)
        try:
            return outcome.result()
        except KeyboardInterrupt:
            cancel()
            wait([outcome])
            raise

    async def call_async(self, work: Work[T]) -> T:
        outcome, cancel = self._submit(work)
        waiting = asyncio.wrap_future(outcome)
        try:
            return await asyncio.shield(waiting)
        except asyncio.CancelledError:
            cancel()
            await asyncio.gather(waiting, return_exceptions=True)
            raise

    def release(self, held: int) -> None:
        if not self._is_closed:
            self._soon(lambda: self._opened.result().release(held))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._thread.ident is None:
                return
        self._soon(self._serving.result().cancel)
        if threading.current_thread() is not self._thread:  # The collector may run on any thread.
            self._thread.join()

    def _soon(self, callback: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._serving.result().get_loop().call_soon_threadsafe(callback)

    def _submit(self, work: Work[T]) -> tuple[Future[T], Callable[[], None]]:
        """The work's outcome, and a way to cancel it. The outcome is set once it has ended."""
        outcome: Future[T] = Future()
        outcome.set_running_or_notify_cancel()
        started: list[asyncio.Task[None]] = []

        def start() -> None:
            started.append(task := asyncio.ensure_future(self._do(work, outcome)))
            self._calls.add(task)
            task.add_done_callback(end)

        def end(task: asyncio.Task[None]) -> None:
            self._calls.remove(task)
            if not outcome.done():
                outcome.set_exception(RunError("The cluster was closed during the call."))

        with self._lock:
            if self._is_closed:
                raise InputError(
                    "The cluster is closed. Open a new one, and place its input again."
                )
            if self._thread.ident is None:
                self.started_in = os.getcwd()
                self._thread.start()
            self._soon(start)
        return outcome, lambda: self._soon(lambda: started[0].cancel())

    async def _do(self, work: Work[T], outcome: Future[T]) -> None:
        try:
            async with self._turn:
                if not self._opened.done():
                    await asyncio.shield(asyncio.wrap_future(self._opened))
                outcome.set_result(await work(self._opened.result()))
        except _Exit as carrier:
            outcome.set_exception(carrier.__cause__)
        except Exception as error:
            outcome.set_exception(error)

    async def _serve(self) -> None:
        serving = asyncio.current_task()
        assert serving
        self._serving.set_result(serving)
        try:
            async with self._opening() as coordinator:
                await coordinator.start(ignore)
                self._opened.set_result(coordinator)
                with suppress(asyncio.CancelledError):
                    await asyncio.Future()
                await tasks.cancel(list(self._calls))
        except Exception as error:
            if not self._opened.done():
                self._opened.set_exception(error)
        except asyncio.CancelledError:
            self._opened.set_exception(RunError("The cluster was closed while it started."))
        with self._lock:
            self._is_closed = True
        await asyncio.sleep(0)  # Calls that were submitted meanwhile start, and then fail.
        await asyncio.gather(*self._calls, return_exceptions=True)
