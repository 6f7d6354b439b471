"""How a run is cut into waves, and how a worker's memory is shared out."""

import math
from collections import Counter
from dataclasses import dataclass

from netcdc.config import Config
from netcdc.errors import InputError
from netcdc.plans.plan import Plan

MAX_WAVES = 1 << 20
_SLICE_BYTES = 4 << 20  # Small enough to map within the cache, and to start the link early.
_COMBINED_SLICE_BYTES = 16 << 20  # A combiner saves more on larger slices.
_IV_BYTES = 512 << 10  # Smaller IVs differ more in length, and so pad more.
_COPIES_IN_FLIGHT = 3  # A wave is input, then IVs, then messages.
_MOST_IN_FLIGHT = 6


def spool_budget(config: Config) -> int:
    """Half of the memory holds data for later; the rest serves the waves and the job's calls."""
    return config.memory // 2


def call_budget(config: Config) -> int:
    return config.memory // 4


@dataclass(frozen=True)
class Waves:
    count: int
    window: int  # How many may be under way.
    preload: bool  # Whether all input fits in memory, and so can be placed before the job starts.


def size_waves(size: int, plan: Plan, config: Config, combines: bool) -> Waves:
    files, functions = len(plan.files), len(plan.functions)
    share = _busiest_share(size, plan)
    budget = call_budget(config)
    if combines:
        wanted = math.ceil(size / files / min(_COMBINED_SLICE_BYTES, budget / 8))
    else:
        wanted = math.ceil(size / files / max(_SLICE_BYTES, functions * _IV_BYTES))
    count = config.waves or max(1, wanted, math.ceil(2 * _COPIES_IN_FLIGHT * share / budget))
    if count > MAX_WAVES:
        raise InputError(f"A run may have at most {MAX_WAVES} waves. Raise --memory.")
    return Waves(count, window(size, count, plan, config), share <= budget)


def window(size: int, count: int, plan: Plan, config: Config) -> int:
    share = _busiest_share(size, plan)
    if config.staged:
        if (needed := _COPIES_IN_FLIGHT * share) > config.memory:
            raise InputError(
                "--staged keeps a whole round in memory. "
                f"Give --memory {math.ceil(needed / 2**20)}MiB, or leave --staged out."
            )
        return count
    fitting = int(call_budget(config) * count / (_COPIES_IN_FLIGHT * share + 1))
    return max(2, min(fitting, _MOST_IN_FLIGHT))


def _busiest_share(size: int, plan: Plan) -> float:
    """The most bytes that one worker maps or reduces."""
    shares = [
        max(Counter(worker for workers in side for worker in workers).values()) / len(side)
        for side in (plan.files, plan.functions)
    ]
    return size * max(shares)
