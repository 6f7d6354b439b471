"""Balancing a job's functions by what its mapper makes of the sample."""

from array import array
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

from netcdc.jobs import trial
from netcdc.jobs.job import Setting
from netcdc.jobs.keyvalue import codec, pages
from netcdc.jobs.keyvalue.context import StageContext
from netcdc.jobs.keyvalue.grouping import group_pairs
from netcdc.jobs.keyvalue.mappers import collecting_seldom, records_of
from netcdc.jobs.keyvalue.pairs import UserFunction

# The trial ends when its pairs cost this much. So many balance a word count to about 1%.
_COST_PER_FUNCTION = 1 << 20
_MOST_COST = 16 << 20
_STRIDES = 64  # Records are taken in strides, so that stopping early still covers the sample.


def balanced_table(
    even: pages.Table, mapper: UserFunction, sample: str | list[Any], setting: Setting
) -> pages.Table:
    """A table that evens out the bytes. Only a mapper too slow for its trial can make it vary."""
    if setting.functions == 1:
        return even
    if "table" not in setting.measured:
        found = trial.last_estimate(partial(_tables, even, mapper, sample, setting.functions))
        setting.measured["table"] = found or even
    return array("I", setting.measured["table"])


def _tables(
    even: pages.Table, mapper: UserFunction, sample: str | list[Any], functions: int
) -> Iterator[pages.Table]:
    """A rough table first, in case the time runs out."""
    records = list(records_of(sample))
    limit = min(_COST_PER_FUNCTION * functions, _MOST_COST)
    with collecting_seldom(limit * 8), mapper.bound(StageContext(None)) as function:
        for strides in (1, _STRIDES):
            some = chain.from_iterable(records[start::_STRIDES] for start in range(strides))
            lot = next(group_pairs(function, some, limit))
            groups = list(lot.groups)
            if pairs := sum(map(len, groups)):
                weights = list(map(len, map(codec.packer(), zip(lot.keys, groups, strict=True))))
                yield pages.balanced_table(even, lot.keys, weights, sum(weights) / pairs)
