"""Workers that the user starts, with `netcdc worker`. The coordinator only waits for them."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from netcdc.launch.spec import LaunchSpec, Watch

log = logging.getLogger(__name__)


@asynccontextmanager
async def launch(spec: LaunchSpec) -> AsyncIterator[Watch]:
    log.info("Waiting for %d workers on %s:%d.", spec.workers, *spec.listening)
    yield partial(asyncio.sleep, 0)
