"""Environment variables that job files set as they load, which their functions may read."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

Variables = Mapping[str, str | None]  # None for one that is removed.

# They stay set in this process, so a file that sets one again, to the same value, changes nothing.
_set_by_jobs: set[str] = set()


@contextmanager
def noting_changes() -> Iterator[None]:
    before = dict(os.environ)
    try:
        yield
    finally:
        _set_by_jobs.update(name for name, _ in before.items() ^ os.environ.items())


def set_by_jobs() -> Variables:
    return {name: os.environ.get(name) for name in sorted(_set_by_jobs)}


def apply(variables: Variables) -> Variables:
    """Returns what undoes it."""
    before = {name: os.environ.get(name) for name in variables}
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in variables:
        time.tzset()
    return before
