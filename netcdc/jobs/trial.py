"""Trying a job's code on the sample, in a child process of the coordinator.

The child can be stopped however long one call takes, and whatever the code does to its globals
ends with it. A trial only tunes a run, so any failure just ends it: a worker will meet the same
fault, and report it with its name.
"""

import os
import select
import signal
import stat
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NoReturn

import msgpack

SECONDS = 1.0


def last_estimate(estimates: Callable[[], Iterable[Any]]) -> Any:
    """The last msgpack value that `estimates()` yields within SECONDS, or None."""
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as pipe:
        try:
            # Python warns that a child may wait for ever for another thread's lock. Not this one.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child = os.fork()
            if not child:
                _report(estimates, writing)
        except OSError:  # No memory or process to spare.
            return None
        finally:
            os.close(writing)
        try:
            received, deadline = msgpack.Unpacker(), time.monotonic() + SECONDS
            waiting = select.poll()
            waiting.register(pipe)
            while (left := deadline - time.monotonic()) > 0 and waiting.poll(1000 * left):
                if not (data := pipe.read(1 << 16)):
                    break
                received.feed(data)
            return [None, *received][-1]
        finally:
            with suppress(ProcessLookupError, ChildProcessError):  # If SIGCHLD is ignored.
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _report(estimates: Callable[[], Iterable[Any]], descriptor: int) -> NoReturn:
    try:
        # The alarm ends the child should the coordinator be killed meanwhile.
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, 2 * SECONDS)
        _let_go_of_sockets()
        with open(os.devnull, "w") as sys.stdout, open(descriptor, "wb") as pipe:
            sys.stderr = sys.stdout  # What the job prints, its workers will print.
            for estimate in estimates():
                pipe.write(msgpack.packb(estimate))
                pipe.flush()
    finally:
        os._exit(0)


def _let_go_of_sockets() -> None:
    """A trial can outlive a run that is interrupted, and must not keep its port from the next."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # The listing's own descriptor has been closed.
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                os.dup2(nowhere, descriptor)  # Not closed, since an object still has its number.
