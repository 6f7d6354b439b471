"""How a run is cut into waves, and how a worker's memory is shared out."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from netcdc.config import Config
from netcdc.errors import InputError
from netcdc.jobs.formats import Rows
from netcdc.jobs.job import Job
from netcdc.plans.plan import Plan

MAX_WAVES = 1 << 20
_SLICE_BYTES = 4 << 20  # Small enough to map within the cache, and to start the link early.
_COMBINED_SLICE_BYTES = 16 << 20  # A combiner saves more on larger slices.
_IV_BYTES = 512 << 10  # Smaller IVs differ more in length, and so pad more.
_COPIES_IN_FLIGHT = 3  # A wave is input, then IVs, then messages.
_MOST_IN_FLIGHT = 6
_MOST_EXPANSION = 10_000  # An input that would fit even so is not worth a trial of the map.
_LEAST_SAMPLE, _MOST_SAMPLE = 64 << 10, 4 << 20
_ROW_GROWTH = 16  # A slice of CSV becomes objects all at once, of up to this many times its size.


def call_budget(config: Config) -> int:
    """For the waves under way, and as much again for a call. The spool has nearly half."""
    return config.memory // 4


@dataclass(frozen=True)
class Window:
    waves: int  # How many may be under way.
    light: float  # The most bytes of IVs that each of so many may have. Heavier ones take turns.


def sample_bytes(size: int) -> int:
    """Of a sample that must be sent.

    Padding grows as size / √sample, so the two together are least near size^(2/3).
    """
    return min(max(_LEAST_SAMPLE, int(2 * size ** (2 / 3))), _MOST_SAMPLE)


def fits_in_memory(size: int, plan: Plan, config: Config) -> bool:
    """Whether all input can be placed before the job starts."""
    return _busiest_share(size, plan) <= call_budget(config)


def count_waves(
    size: int, plan: Plan, config: Config, job: Job, expansion: Callable[[], float] = lambda: 1
) -> int:
    """`expansion()` measures the bytes that the first map makes of a byte."""
    files, functions = len(plan.files), len(plan.functions)
    share = _busiest_share(size, plan)
    budget = call_budget(config)
    if job.combines:
        wanted = math.ceil(size / files / min(_COMBINED_SLICE_BYTES, budget / 8))
    else:
        wanted = math.ceil(size / files / max(_SLICE_BYTES, functions * _IV_BYTES))
    if isinstance(job.reads, Rows):
        wanted = max(wanted, math.ceil(_ROW_GROWTH * size / files / budget))
    fitting = 2 * _COPIES_IN_FLIGHT * share / budget
    if not config.waves and fitting * _MOST_EXPANSION > 1:
        # A slice has at least a record, so more waves than bytes would only be empty.
        wanted = max(wanted, math.ceil(min(fitting * expansion(), size / files, MAX_WAVES)))
    count = config.waves or max(1, wanted, math.ceil(fitting))
    if count > MAX_WAVES:
        raise InputError(f"A run may have at most {MAX_WAVES} waves. Raise --memory.")
    window(size, count, plan, config)  # It refuses what --staged cannot hold, before any work.
    return count


def window(size: int, count: int, plan: Plan, config: Config) -> Window:
    share = _busiest_share(size, plan)
    if config.staged:
        if (needed := _COPIES_IN_FLIGHT * share) > config.memory:
            raise InputError(
                "--staged keeps a whole round in memory. "
                f"Give --memory {math.ceil(needed / 2**20)}MiB, or leave --staged out."
            )
        return Window(count, math.inf)
    fitting = int(call_budget(config) * count / (_COPIES_IN_FLIGHT * share + 1))
    waves = max(2, min(fitting, _MOST_IN_FLIGHT))
    # The spool has the IVs themselves, which leaves the messages that go and those that come.
    return Window(waves, call_budget(config) / (2 * waves * _busiest_share(1, plan)))


def _busiest_share(size: int, plan: Plan) -> float:
    """The most bytes that one worker maps or reduces."""
    shares = [
        max(Counter(worker for workers in side for worker in workers).values()) / len(side)
        for side in (plan.files, plan.functions)
    ]
    return size * max(shares)
