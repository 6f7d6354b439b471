"""Small helpers for running coroutines side by side."""

import asyncio
import ctypes
import threading
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, on uvloop where it is installed."""
    try:
        from uvloop import new_event_loop
    except ImportError:
        return asyncio.run(main)
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.get_loop().set_exception_handler(_log_unexpected)
        return runner.run(main)


def _log_unexpected(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # uvloop complains when a handshake that was given up, with a lost peer, then fails.
    if not ("future" in context and isinstance(context.get("exception"), ConnectionError)):
        loop.default_exception_handler(context)


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """All the results. The first error is raised as it is, once the rest are cancelled."""
    tasks = [asyncio.ensure_future(item) for item in work]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        await cancel(tasks)
        raise


async def unless(failure: Awaitable[Any], work: Awaitable[T]) -> T:
    """The result of `work`, unless `failure` raises first."""
    failing, working = asyncio.ensure_future(failure), asyncio.ensure_future(work)
    try:
        await asyncio.wait([failing, working], return_when=asyncio.FIRST_COMPLETED)
        if failing.done():
            failing.result()
        return await working
    finally:
        await cancel([failing, working])


async def in_window(count: int, window: int, step: Callable[[int], Awaitable[None]]) -> None:
    """Run steps 0 to count − 1, starting them in order, with up to `window` under way."""
    numbers = iter(range(count))

    async def lane() -> None:
        for number in numbers:
            await step(number)

    await (
        lane() if min(window, count) < 2 else together(lane() for _ in range(min(window, count)))
    )


async def cancel(tasks: Collection[asyncio.Future[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class Background:
    """One thread that makes calls in order. An interrupted program does not wait for it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._is_busy = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> asyncio.Future[T]:
        """A call that is cancelled before its turn is not made."""
        future: asyncio.Future[T] = self._loop.create_future()

        def settle(setter: Callable[[Any], None], outcome: object) -> None:
            if not future.cancelled():
                setter(outcome)

        def make() -> None:
            if future.cancelled():
                return
            self._is_busy = True
            try:
                answer = partial(settle, future.set_result, function(*args, **kwargs))
            except BaseException as error:
                answer = partial(settle, future.set_exception, error)
            self._is_busy = False
            with suppress(RuntimeError):  # The loop has closed meanwhile.
                self._loop.call_soon_threadsafe(answer)

        self._calls.put(make)
        return future

    def close(self) -> None:
        self._calls.put(None)

    def interrupt(self) -> None:
        """Close, and raise SystemExit in the call under way as soon as it runs Python code."""
        self.close()
        if self._is_busy:
            thread = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(SystemExit))

    def _serve(self) -> None:
        while make := self._calls.get():
            make()
            del make  # Its arguments may be large, and the next call far off.


async def in_background(call: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but an interrupted program does not wait for the call to end."""
    with closing(Background()) as thread:
        return await thread.call(call)


def run_anywhere(main: Coroutine[Any, Any, T]) -> T:
    """`run`, also where a loop is running already, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(main)
    return run(main)


def _run_in_thread(main: Coroutine[Any, Any, T]) -> T:
    started: Future[Callable[[], object]] = Future()

    async def cancellable() -> T:
        task = asyncio.ensure_future(main)
        started.set_result(partial(task.get_loop().call_soon_threadsafe, task.cancel))
        return await task

    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(run, cancellable())
        try:
            return result.result()
        except KeyboardInterrupt:
            started.result()()
            raise
