"""Runs a mapper, and groups its pairs by key in lots that fit in memory.

A lot ends with a record, so replicas agree in whichever order each record's pairs come. Only a
record that overdraws the limit by half is cut.
"""

import operator
from collections.abc import Iterable, Iterator
from itertools import repeat, starmap
from types import GeneratorType
from typing import Any, NamedTuple

from msgpack import ExtType

from netcdc.jobs.keyvalue import codec
from netcdc.jobs.keyvalue.keys import snapshot_key, thaw_key
from netcdc.jobs.keyvalue.pairs import Pairs, as_pair, as_pairs, blame

_GROUP_COST = 280  # A short key, its list, its place in the dict, and what scattering it takes.


class Lot(NamedTuple):
    """Distinct frozen keys, and the frozen values of each."""

    keys: list[Any]
    groups: Iterable[list[Any]]  # To be read once.
    kinds: set[type]  # Of all the values.
    counts: list[int] | None = None  # The length of each group, if every value is 1.


def group_pairs(mapper: Pairs, records: Iterable[Any], limit: int) -> Iterator[Lot]:
    """One or more lots, each of which costs about `limit`.

    This loop is most of a word count's time. So the value 1 is only counted, and a key that has
    been counted before is not checked again.
    """
    groups: dict[Any, list[Any]] = {}
    ones: dict[Any, int] = {}
    kinds: set[type] = set()
    group_of, ones_of, one = groups.get, ones.get, 1
    room, overdrawn = limit, -limit // 2
    record = None
    try:
        for record in records:
            if room < 0:
                yield from _lots(groups, ones, kinds, limit)
                room = limit
            result = mapper(record)
            for pair in result if type(result) is GeneratorType else as_pairs(result):
                key, value = pair
                if value is one and (count := ones_of(key)):
                    ones[key] = count + 1
                    continue
                if type(pair) is not tuple:
                    as_pair(pair)
                if type(key) is not str:
                    key, key_cost = snapshot_key(key)
                if value is one:
                    if key in ones:  # Under its frozen form.
                        ones[key] += 1
                        continue
                    ones[key] = 1
                    room -= _GROUP_COST + (3 * len(key) if type(key) is str else key_cost)
                else:
                    try:
                        value, cost = codec.snapshot(value)
                    except (TypeError, ValueError) as error:
                        blame(error, "Key", pair[0] if type(pair) is tuple else key)
                        raise
                    kinds.add(type(value))
                    if group := group_of(key):
                        group.append(value)
                    else:
                        groups[key] = [value]
                        cost += _GROUP_COST + (3 * len(key) if type(key) is str else key_cost)
                    room -= cost
                if room < overdrawn:
                    yield from _lots(groups, ones, kinds, limit)
                    room = limit
    except Exception as error:
        blame(error, "Record", record)
        raise
    yield from _lots(groups, ones, kinds, limit)


def _lots(
    groups: dict[Any, list[Any]], ones: dict[Any, int], kinds: set[type], limit: int
) -> Iterator[Lot]:
    """Empties its arguments. The ones that were counted become lists, a share at a time."""
    # Whether 1.0 was counted with 1 or apart has depended on which came first.
    if ExtType in set(map(type, ones)):
        for frozen in [key for key in ones if type(key) is ExtType]:
            if (equal := thaw_key(frozen)) in ones:
                ones[equal] += ones.pop(frozen)
    shares = 1 + 2 * codec.SHARED_COST * sum(ones.values()) // limit
    for left in range(shares, 1, -1):
        taken = {key: count // left for key, count in ones.items() if count >= left}
        for key, count in taken.items():
            ones[key] -= count
        if taken:
            yield _lot_of_ones(taken)
    if groups:
        for key, count in ones.items():
            groups.setdefault(key, []).extend(repeat(1, count))
        found = kinds | {int} if ones else kinds.copy()
        lot = Lot(list(groups), _draining(list(groups.values())), found)
    else:
        lot = _lot_of_ones(ones)
    for each in (groups, ones, kinds):
        each.clear()
    yield lot


def _lot_of_ones(counts: dict[Any, int]) -> Lot:
    lengths = list(counts.values())
    return Lot(list(counts), map(operator.mul, repeat([1]), lengths), {int}, lengths)


def _draining(groups: list[list[Any]]) -> Iterator[list[Any]]:
    """Each group is freed once its reader is done with it, while it is still in the cache."""
    groups.reverse()
    return starmap(groups.pop, repeat((), len(groups)))
