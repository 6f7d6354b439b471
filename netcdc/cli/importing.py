"""Makes a command's large imports cheaper."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from netcdc.plans.gc_pause import gc_paused


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Modules last as long as the process, so the cycle collector need never scan them."""
    with gc_paused():
        yield
        gc.freeze()
