"""Small helpers for running coroutines side by side."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, on uvloop where it is installed."""
    try:
        from uvloop import new_event_loop
    except ImportError:
        return asyncio.run(main)
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.get_loop().set_exception_handler(log_unexpected)
        return runner.run(main)


def log_unexpected(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # uvloop complains when a handshake that was given up, with a lost peer, then fails.
    if not ("future" in context and isinstance(context.get("exception"), ConnectionError)):
        loop.default_exception_handler(context)


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """All the results. The first error is raised as it is, once the rest are cancelled."""
    tasks = [asyncio.ensure_future(item) for item in work]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        await _cancel(tasks)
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
        await _cancel([failing, working])


async def in_window(count: int, window: int, step: Callable[[int], Awaitable[None]]) -> None:
    """Run steps 0 to count − 1, starting them in order, with up to `window` under way."""
    numbers = iter(range(count))

    async def lane() -> None:
        for number in numbers:
            await step(number)

    await (
        lane() if min(window, count) < 2 else together(lane() for _ in range(min(window, count)))
    )


async def _cancel(tasks: Sequence[asyncio.Future[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def in_background(call: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but an interrupted program does not wait for the call to end."""
    result: Future[T] = Future()

    def work() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(call())
            except BaseException as error:
                result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(result)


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
