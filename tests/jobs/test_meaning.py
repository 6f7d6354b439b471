"""A key/value job's Python means what it would in one plain loop, or the run is refused."""

import copy
import heapq
import importlib
import json
import os
import pickle
import random
import statistics
import time
from collections import Counter, OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, Flag, IntEnum, StrEnum
from typing import NamedTuple

import numpy as np
import pytest

import netcdc
from jobs.running import run
from netcdc import Stage, chain, keyvalue
from netcdc.errors import JobError
from references import read_pairs

ROOMY, TIGHT = 1 << 28, 1 << 14


@pytest.fixture
def pairs_of(tmp_path):
    def pairs_of(job, text="x", **options):
        (tmp_path / "in.txt").write_text(text)
        return read_pairs(run(job, tmp_path / "in.txt", **options).parts)

    return pairs_of


def each(key, values):
    for value in values:
        yield key, value


def lines(count):
    return "".join(f"{n}\n" for n in range(count))


def tag_one_row(*_):
    row, array = {}, np.zeros(1, int)
    for tag in "abc":
        row["tag"], array[0] = tag, ord(tag)
        yield tag, (row, array)


@pytest.mark.parametrize(
    "job",
    [
        keyvalue(tag_one_row, each),
        keyvalue(lambda line: [(0, 0)], each, tag_one_row),
        keyvalue(lambda line: [(0, 0)], tag_one_row),
        chain(Stage(lambda line: [(0, 0)], tag_one_row), Stage(lambda *pair: [pair], each)),
        chain(Stage(lambda line: [(0, 0)], each), Stage(tag_one_row, each)),
    ],
    ids=["mapper", "combiner", "reducer", "early reducer", "later mapper"],
)
def test_a_value_is_as_it_was_when_yielded(pairs_of, job):
    assert dict(pairs_of(job)) == {tag: [{"tag": tag}, [ord(tag)]] for tag in "abc"}


def test_a_combiner_that_changes_a_value_of_two_keys_changes_one(pairs_of):
    def combiner(key, values):
        values[0].append(key)
        yield key, values[0]

    job = keyvalue(lambda line: zip("ab", [[]] * 2, strict=True), each, combiner)
    assert dict(pairs_of(job)) == {"a": ["a"], "b": ["b"]}


def test_a_note_is_as_it_was_when_noted(pairs_of):
    def reducer(key, values, context):
        note = [0]
        for note[0] in range(3):
            context.note(note)
        yield key, 0

    def total(notes):
        return [sum(note[0] for note in notes)]

    job = chain(
        Stage(lambda line: [(line, 0)], reducer, gather=total),
        Stage(lambda key, value, context: [(key, context.shared)], each),
    )
    assert pairs_of(job) == [("x", [3])]


def in_place(change):
    return lambda values: (change(values), values[:5], len(values))


def caught(values):
    try:
        return values.pop()
    except Exception:
        return None


USES = {
    "np.unique": lambda values: len(np.unique(values)),
    "np.array": lambda values: np.array(values)[::100],
    "sum": sum,
    "sorted": lambda values: sorted(values)[::100],
    "index": lambda values: (values[0], values[-1], values[1234], values.index(values[77])),
    "slice": lambda values: (values[5:9], values[::-500]),
    "in": lambda values: (0.1 in values, 0.15 in values, values.count(0.1)),
    "reversed": lambda values: list(reversed(values))[::100],
    "sort": in_place(lambda values: values.sort(reverse=True)),
    "heapify": in_place(heapq.heapify),
    "shuffle": in_place(lambda values: random.Random(0).shuffle(values)),
    "add": lambda values: ((values + [1])[-2:], ([1] + values)[:2]),  # noqa: RUF005
    "isinstance": lambda values: isinstance(values, list),
    "equal": lambda values: values == list(values),
    "itself": lambda values: {"all": values},
    "median": statistics.median,
    "sample": lambda values: random.Random(0).sample(values, 2000),
    "text": lambda values: (str(values), json.dumps(values), f"{values}"),
    "copy": lambda values: (copy.deepcopy(values), pickle.loads(pickle.dumps(values))),
    "caught": caught,
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_values_behave_alike_at_every_size(pairs_of, use):
    def reducer(key, values):
        yield "before", len(values)
        yield "result", use(values)

    job = keyvalue(lambda line: [("hot", int(line) * 7 % 1000 / 10)], reducer)
    small = pairs_of(job, lines(3000), memory=ROOMY, size=2)
    assert pairs_of(job, lines(3000), memory=TIGHT, size=3, waves=2) == small
    assert small[0] == ("before", 3000)
    assert use is not USES["np.unique"] or small[1:] == [("result", 1000)]


@pytest.mark.parametrize("memory", [ROOMY, TIGHT])
def test_a_change_to_one_of_the_values_shows_in_a_second_loop(pairs_of, memory):
    def reducer(key, rows, context):
        context.note(1)
        context.static = (context.static or 0) + 1
        for row in rows:
            row["n"] += 1
        yield key, sum(row["n"] for row in rows)

    job = chain(
        Stage(lambda line: [("hot", {"n": 1})], reducer),
        Stage(lambda key, total, context: [(key, [total, context.shared, context.static])], each),
    )
    assert pairs_of(job, lines(2000), memory=memory) == [("hot", [4000, 1, 1])]


@pytest.mark.parametrize("size", [3, 7])
def test_a_reducer_keeps_what_it_makes_of_static(pairs_of, size):
    def start(key, values, context):
        context.static = []
        yield key, 0

    def grow(key, values, context):
        context.static.append(1)
        if int(key) % 100 == 0:
            context.static = context.static
        yield key, 0

    job = chain(
        Stage(lambda line: [(line, 0)], start),
        Stage(lambda *pair: [pair], grow),
        Stage(lambda key, value, context: [(len(context.static), 1)], lambda k, v: [(k, sum(v))]),
    )
    assert pairs_of(job, lines(1000), size=size) == [(1, 1000)]


def keep_lists(key, values, context):
    context.static = []
    context.note([])
    yield key, 0


@pytest.mark.parametrize(
    ("mapper", "message"),
    [
        (lambda key, value, context: context.static.append(1), "Only a reducer can change"),
        (lambda key, value, context: context.shared.append(1), "changed context.shared"),
        (lambda key, value, seen: seen.append(1), "changed its parameter seen"),
    ],
    ids=["static", "shared", "parameter"],
)
def test_what_calls_share_may_not_be_changed(pairs_of, mapper, message):
    first = Stage(lambda line, seen: [(line, 0)], keep_lists, gather=lambda notes: notes[0])
    with pytest.raises(JobError, match=message):
        pairs_of(chain(first, Stage(mapper, each)), params={"seen": []})


Point = namedtuple("Point", "x y")
Colour, Level, Word = Enum("Colour", "RED"), IntEnum("Level", "LOW"), StrEnum("Word", "YES")
Access = Flag("Access", "READ WRITE")


class Label(str):
    def __str__(self):
        return "another"


class Metres(int):
    def __new__(cls, value, source):
        made = super().__new__(cls, value)
        made.source = source
        return made


@pytest.mark.parametrize(
    ("make", "shown"),
    [
        (lambda: Point(1, [2]), repr),
        (lambda: Counter("abb"), lambda value: (value["z"], value.most_common())),
        (lambda: defaultdict(list, a=[1]), lambda value: (value["z"], value)),
        (lambda: OrderedDict(b=1, a=2), repr),
        (lambda: {"b": 1, "a": {2: 0, 1: 0}}, repr),
        (lambda: (Colour.RED, Level.LOW, Word.YES, Access.READ | Access.WRITE), repr),
        (lambda: [Colour.RED], lambda value: value[0] is Colour.RED),
        (lambda: Label("a"), lambda value: (isinstance(value, Label), value + "")),
        (lambda: Metres(3, ["tape"]), lambda value: (value + 0, value.source)),
        (
            lambda: (np.datetime64(5, "ns"), np.timedelta64(5, "ns")),
            repr,
        ),
        (lambda: np.array([5], "M8[ns]"), repr),
        (lambda: np.array(0.1, "f4"), repr),
        (lambda: np.float32(0.1), float),
        (lambda: (-0.0, float("nan"), 2**70, True, b"a"), repr),
    ],
)
@pytest.mark.parametrize("combiner", [None, each])
def test_a_value_arrives_with_its_meaning(pairs_of, make, shown, combiner):
    job = chain(
        Stage(lambda line: [("k", make())], each, combiner),
        Stage(lambda *pair: [pair], lambda key, values: [(key, repr(shown(values[0])))]),
    )
    assert pairs_of(job, size=1) == [("k", repr(shown(make())))]


def test_the_classes_of_a_job_file_reach_every_worker_and_stage(tmp_path):
    (tmp_path / "in").write_text("a\n")
    (tmp_path / "job.py").write_text("""
import enum, gc, typing, netcdc
class Side(enum.Enum):
    LEFT = 1
class Order(typing.NamedTuple):
    side: Side
    def double(self):
        return 2 * self.side.value
def read(line):
    return [(Order(Side.LEFT), Order(Side.LEFT))] + [(n, Order(Side.LEFT)) for n in range(9)]
def check(key, values):
    yield key, (values[0], isinstance(values[0], Order) and values[0].side is Side.LEFT)
def forward(key, value):
    gc.collect()
    yield key, value
def use(key, values):
    yield type(key).__name__, (values[0][0].double(), values[0][1])
job = netcdc.chain(netcdc.Stage(read, check), netcdc.Stage(forward, use))
""")
    options = {"workers": 3, "scheme": "classic", "verify": "full"}
    result = netcdc.run(tmp_path / "job.py", input=tmp_path / "in", **options)
    assert sorted(result.pairs()) == [("Order", [2, True])] + [("int", [2, True])] * 9


@dataclass
class Record:
    name: str


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: np.ma.array([1, 2], mask=[0, 1]), "lose its mask"),
        (lambda: np.ones((1, 1)).view(np.matrix), "type matrix"),
        (lambda: np.longdouble(1), "dtype longdouble"),
        (lambda: np.ones(1, np.longdouble), "dtype longdouble"),
        (lambda: np.zeros(1, "i4,f4"), "cannot be encoded"),
        (lambda: np.zeros(1, "i4,f4")[0], "type void"),
        (lambda: bytearray(1), "type bytearray"),
        (lambda: Decimal(1), "type Decimal"),
        (lambda: Record("a"), "type Record"),
        (lambda: time.gmtime(0), "fields that would be lost"),
        (lambda: "\ud800", "surrogates not allowed"),
    ],
)
def test_a_value_that_would_lose_its_meaning_is_refused(pairs_of, make, message):
    with pytest.raises(JobError, match=message):
        pairs_of(keyvalue(lambda line: [("k", make())], lambda *_: None), size=1)


class AnyCase(str):
    def __eq__(self, other):
        return self.lower() == other.lower()

    def __hash__(self):
        return hash(self.lower())


def test_a_key_with_its_own_equality_is_refused(pairs_of):
    with pytest.raises(JobError, match="AnyCase cannot be a key"):
        pairs_of(keyvalue(lambda line: [("a", 0), (AnyCase("A"), 0)], each))


class Pair(NamedTuple):
    number: int
    word: str


@pytest.mark.parametrize(
    ("equal", "shown"),
    [
        ([1.0, True, 1, Level.LOW], "1"),
        ([1.0, True], "True"),
        ([-0.0, 0.0], "0.0"),
        ([(1.0, "a"), Pair(1, "a"), (1, "a")], "(1, 'a')"),
    ],
    ids=str,
)
@pytest.mark.parametrize("options", [{"size": 1}, {"size": 3, "waves": 2, "memory": TIGHT}])
def test_the_same_one_of_equal_keys_is_shown(pairs_of, equal, shown, options):
    for keys in (equal, equal[::-1]):
        job = keyvalue(
            lambda line, keys=keys: [(keys[int(line) % len(keys)], 1)],
            lambda key, values: [(repr(key), sum(values))],
        )
        assert pairs_of(job, lines(1000), **options) == [(shown, 1000)]


@pytest.mark.parametrize(
    "result", [("US", "DE"), [b"ab"], [{"a": 1, "b": 2}], [{1, 2}], {("a", 1): 2}], ids=str
)
@pytest.mark.parametrize("role", ["mapper", "combiner", "reducer"])
def test_what_only_unpacks_like_a_pair_is_refused(pairs_of, result, role):
    functions = {"mapper": lambda line: [["k", 1]], "reducer": each, role: lambda *_: result}
    with pytest.raises(JobError, match=r"(is no|and not) \(key, value\) pair"):
        pairs_of(keyvalue(**functions))


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([((1, 2), 0), (frozenset({1, 2}), 0)], "write both as a list"),
        ([(("a", (1, 2)), 0), (("a", frozenset({1, 2})), 0)], "write both as a list"),
        ([("k", [{1: "a", "1": "b"}])], "both be written as '1'"),
        ([("k", {None: "a", "null": "b"})], "both be written as 'null'"),
        ([("k", float("nan"))], "no NaN"),
        ([("k", {"a": np.array([np.inf])})], "no NaN"),
        ([(float("inf"), 0)], "no NaN"),
        ([("k", Colour.RED)], "member of Colour"),
        ([("k", np.timedelta64(5, "ns"))], "dtype timedelta64"),
    ],
    ids=str,
)
@pytest.mark.parametrize("ends_early", [False, True])
def test_output_that_json_would_blur_is_refused(pairs_of, pairs, message, ends_early):
    last = Stage(lambda *pair: [pair], each, until=(lambda _: True) if ends_early else None)
    with pytest.raises(JobError, match=message):
        pairs_of(chain(Stage(lambda line: pairs, each), last))


def test_output_that_json_can_hold(pairs_of):
    value = [{10: Point(1, 2), 9: {"b", "a"}}, {"a": Level.LOW, 1: Word.YES}, OrderedDict(b=1, a=2)]
    job = keyvalue(lambda line: [((frozenset({2, 1}), (1, 2)), value)], each)
    assert json.dumps(pairs_of(job)) == (
        '[[[[1, 2], [1, 2]], [{"9": ["a", "b"], "10": [1, 2]}, {"1": "yes", "a": 1}, '
        '{"b": 1, "a": 2}]]]'
    )


@pytest.mark.parametrize("memory", [ROOMY, TIGHT])
def test_each_value_passes_the_combiner_once(pairs_of, memory):
    job = keyvalue(
        lambda line: ((n % 500, 1) for n in range(2000)),
        lambda key, counts: [(sum(count for [count] in counts), 0)],
        lambda key, ones: [(key, [len(ones)])],
    )
    assert pairs_of(job, lines(3), memory=memory) == [(12, 0)] * 500


def test_sampling_stops_a_slow_mapper_and_the_check_uses_its_table(tmp_path):
    (tmp_path / "in").write_text(lines(280))
    mark, session = tmp_path / "a worker has mapped", os.getsid(0)

    def mapper(line):
        if os.getsid(0) != session:
            mark.touch()
        if not mark.exists():  # Only the sampling waits, and for longer than the test may take.
            time.sleep(1000)
        yield line, 1

    result = netcdc.run(keyvalue(mapper, each), input=tmp_path / "in", workers=2, verify="full")
    assert len(dict(result.pairs())) == 280


def test_sampling_leaves_no_state_in_the_job(tmp_path):
    (tmp_path / "in").write_text(lines(50))
    seen = set()

    def mapper(line):
        if line not in seen:
            seen.add(line)
            yield line, 1

    result = netcdc.run(keyvalue(mapper, each), input=tmp_path / "in", workers=2, scheme="classic")
    assert len(dict(result.pairs())) == 50


def unit(metres):
    class Length(float):
        def in_metres(self):
            return self * metres

    return Length


def test_classes_of_one_name_stay_apart(pairs_of):
    short, long = unit(1), unit(1000)
    job = chain(
        Stage(lambda line: [(0, short(2))], each),
        Stage(
            lambda key, value: [(0, value), (0, long(3))],
            lambda key, values: [(0, sum(value.in_metres() for value in values))],
        ),
    )
    assert pairs_of(job) == [(0, 3002)]


def test_a_cluster_forgets_the_classes_of_earlier_jobs(tmp_path):
    def job(metres, wanted):
        kind = unit(metres)
        return keyvalue(
            lambda line: [(key, kind(1)) for key in range(8) if wanted in ("all", line)],
            lambda key, values: [(key, values[0].in_metres())],
        )

    (tmp_path / "in.txt").write_text(lines(60))
    everywhere, rare = job(1, "all"), job(1000, "5")
    with netcdc.Cluster(workers=3) as cluster:
        for each_job, metres in [(everywhere, 1), (rare, 1000), (everywhere, 1)]:
            result = cluster.run(each_job, input=tmp_path / "in.txt")
            assert dict(result.pairs()) == dict.fromkeys(range(8), metres)


def gathering(gather):
    def note(key, values, context):
        context.note(int(key) ** 2 / 10)
        yield 0, 0

    return chain(
        Stage(lambda line: [(line, 1)], note, gather=gather),
        Stage(lambda *pair: [pair], lambda key, values, context: [(0, context.shared)]),
    )


@pytest.mark.parametrize("gather", [len, statistics.mean, statistics.median])
@pytest.mark.parametrize("size", [1, 7])
def test_a_gather_that_depends_on_the_grouping_is_refused(pairs_of, gather, size):
    with pytest.raises(JobError, match="applied to its own results"):
        pairs_of(gathering(gather), lines(50), size=size)


@pytest.mark.parametrize("gather", [np.sum, np.max, np.linalg.norm, lambda notes: sum(notes)])
def test_a_gather_may_round_differently(pairs_of, gather):
    [(_, gathered)] = pairs_of(gathering(gather), lines(50))
    assert gathered == pytest.approx(gather([n**2 / 10 for n in range(50)]))


@pytest.mark.parametrize(
    "job",
    [
        keyvalue(lambda line: (("US", "DE"), (2.5, 1)), each),
        keyvalue(lambda line: [(("US", "DE"), 1)], lambda key, values: (key, (2.5, 1))),
    ],
)
def test_one_returned_pair_is_not_taken_for_two(pairs_of, job):
    with pytest.raises(JobError, match="one pair or two"):
        pairs_of(job)


def yield_the_first_of_nothing(line):
    yield next(iter([])), 1


@pytest.mark.parametrize("mapper", [yield_the_first_of_nothing, lambda line: [next(iter([]))]])
def test_stop_iteration_is_shown_with_its_line_and_record(pairs_of, mapper):
    with pytest.raises(JobError, match=r"(?s)next\(iter.*\nStopIteration\nRecord: 'x'$"):
        pairs_of(keyvalue(mapper, each))


def test_a_helper_imported_by_name_gets_the_remedy(pairs_of):
    with pytest.raises(JobError, match="`import helper`") as caught:
        pairs_of(keyvalue(lambda line: importlib.import_module("helper"), each))
    assert "<frozen" not in str(caught.value)
