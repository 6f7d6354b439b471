"""Workers as processes on this machine, and workers that the user starts."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from subprocess import PIPE, Popen

from netcdc.launch.invitation import (
    WORKER_ENVIRONMENT,
    Invitation,
    holding,
    import_path,
    watch_start,
    worker_arguments,
)

log = logging.getLogger(__name__)

_STANDARD_ERROR = 2


@asynccontextmanager
async def launch(invitation: Invitation) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    command = [sys.executable, *worker_arguments(invitation.listening, invitation.workers, 0)]
    environment = os.environ | WORKER_ENVIRONMENT | import_path()
    async with holding(invitation.token) as hold:
        # In a session of their own, so that Ctrl-C reaches only the coordinator.
        process = Popen(
            command, stdin=PIPE, stdout=_STANDARD_ERROR, env=environment, start_new_session=True
        )
        yield partial(watch_start, [hold(process)])


@asynccontextmanager
async def wait_for_user(invitation: Invitation) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    log.info("Waiting for %d workers on %s:%d.", invitation.workers, *invitation.listening)
    yield partial(asyncio.sleep, 0)
