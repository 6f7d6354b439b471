"""Seeded random chains, against a reference that shares no code with netcdc."""

import json
import random
import zlib
from collections import Counter, defaultdict, namedtuple
from copy import deepcopy

import pytest

import netcdc
from jobs.running import run
from references import read_pairs

Tagged = namedtuple("Tagged", "tag numbers")


def reference(stages, lines):
    records = [(line,) for line in lines]
    for stage in stages:
        groups = defaultdict(list)
        for record in records:
            for key, value in stage.mapper(*record):
                groups[key].append(deepcopy(value))
        records = [deepcopy(pair) for group in groups.items() for pair in stage.reducer(*group)]
    return records


KEYS = [
    lambda n: n,
    lambda n: f"é{n}",
    lambda n: (n % 3, str(n)),
    lambda n: frozenset({n, -1}),
    lambda n: Tagged("t", n),
    lambda n: n / 2,
]
# Each wraps the same list over and over, and says how to find its total again.
VALUES = [
    (lambda numbers: sum(numbers), lambda value: value),
    (lambda numbers: "x" * sum(numbers), len),
    (lambda numbers: numbers, sum),
    (lambda numbers: ("a", numbers), lambda value: sum(value[1])),
    (lambda numbers: {"b": numbers, "a": None}, lambda value: sum(next(iter(value.values())))),
    (lambda numbers: Tagged("t", numbers), lambda value: sum(value.numbers)),
    (lambda numbers: Counter(n=sum(numbers)), lambda value: value["n"] + value["absent"]),
]


def spoil(value):
    """Empties every list in the value."""
    if isinstance(value, list):
        value.clear()
    elif isinstance(value, tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            spoil(part)


def random_stage(chance):
    key_of, (wrap, total) = chance.choice(KEYS), chance.choice(VALUES)
    keys, fan_out = chance.choice([1, 5, 300]), chance.choice([1, 3, 8])
    sorts, loops_twice = chance.random() < 0.3, chance.random() < 0.5

    def mapper(*record):
        seed, numbers = zlib.crc32(json.dumps(record[-1]).encode()), [0, 0]
        for step in range(seed % (fan_out + 1) + 1):
            numbers[step % 2] = (seed >> step) % 9
            yield key_of((seed + step) % keys), wrap(numbers)
        spoil(record)

    def combiner(key, values):
        numbers = [sum(map(total, values))]
        spoil(tuple(values))
        yield key, wrap(numbers)
        numbers[0] = 0
        yield key, wrap(numbers)

    def reducer(key, values):
        if sorts:
            values.sort(key=total)
        result = [sum(map(total, values))]
        if loops_twice:
            for value in values:
                spoil(value)
            result.append(sum(map(total, values)))
        for step in range(3):
            result.append(step)
            yield key, result

    combines = chance.random() < 0.5
    return netcdc.Stage(mapper, reducer, combiner if combines else None)


def random_job(seed, folder):
    chance = random.Random(seed)
    stages = [random_stage(chance) for _ in range(chance.randint(1, 3))]
    lines = [str(chance.random()) for _ in range(chance.choice([0, 1, 40, 600]))]
    (folder / "in").write_text("".join(f"{line}\n" for line in lines))
    return netcdc.chain(*stages), as_text(reference(stages, lines)), chance


def as_text(pairs):
    return sorted(json.dumps(pair, default=sorted) for pair in pairs)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_job_in_one_process(tmp_path, seed):
    job, expected, chance = random_job(seed, tmp_path)
    size, waves = chance.randint(1, 4), chance.randint(1, 3)
    memory = chance.choice([1 << 12, 1 << 16, 1 << 28])
    result = run(job, tmp_path / "in", size=size, waves=waves, memory=memory)
    assert as_text(read_pairs(result.parts)) == expected


@pytest.mark.parametrize("seed", [5, 6])
def test_a_random_job_on_workers(tmp_path, seed):
    job, expected, _ = random_job(seed, tmp_path)
    scheme = {"scheme": "li", "workers": 3, "replicas": 2, "reducers": 1}
    result = netcdc.run(job, input=tmp_path / "in", memory="16MiB", verify="full", **scheme)
    assert expected
    assert as_text(read_pairs(result.outputs)) == expected
