import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from jobs.running import run
from netcdc.errors import InputError, JobError
from netcdc.jobs.keyvalue import Stage, chain, codec, keyvalue
from netcdc.jobs.keyvalue.output import pairs_as_lines
from references import read_pairs

atoms = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3)
keys = st.recursive(
    atoms | st.binary(max_size=3), lambda k: st.tuples(k, k) | st.frozensets(k), max_leaves=4
)
values = st.recursive(
    keys | st.just(-(2**70)) | st.sets(keys, max_size=3),
    lambda v: st.lists(v) | st.tuples(v) | st.dictionaries(keys, v),
    max_leaves=4,
)


def words(line):
    for word in line.split():
        yield word, 1


def add(key, values):
    yield key, sum(values)


@pytest.fixture
def text(tmp_path):
    def write(content):
        (tmp_path / "in.txt").write_text(content)
        return tmp_path / "in.txt"

    return write


@given(values)
def test_values_come_back_as_they_were(value):
    decoded = codec.decode(codec.encode(value))
    assert decoded == value
    assert type(decoded) is type(value)


def test_equal_containers_have_equal_bytes():
    assert codec.encode({"a": {0, 8}, 2: []}) == codec.encode({"a": {8, 0}, 2: []})
    array = np.arange(6, dtype="f4").reshape(2, 3).T
    np.testing.assert_array_equal(codec.decode(codec.encode([array]))[0], array, strict=True)


def test_equal_keys_meet(text):
    def mapper(line):
        one = [1, 1.0, True, np.int8(1), np.float32(1)][int(line) % 5]
        yield one, 1
        yield ("pair", (one, -0.0 if int(line) % 2 else 0)), 1
        yield frozenset([one]), 1
        yield 2**80 if int(line) % 2 else 2.0**80, 1
        yield "1", 1

    result = run(keyvalue(mapper, add), text("\n".join(map(str, range(35)))), waves=5)
    assert [count for _, count in read_pairs(result.parts)] == [35] * 5


def test_a_key_keeps_its_type(text):
    job = keyvalue(lambda line: [(True, 1), (2.0, 1), ((None, "é"), 1)], add)
    lines = b"".join(run(job, text("x")).parts).decode().splitlines()
    assert sorted(lines) == ["2.0\t1", '[null, "é"]\t1', "true\t1"]


def test_replicas_agree_whatever_their_hash_seed():
    script = """
from netcdc.buffers import as_bytes, digest
from netcdc.jobs.job import Setting
from netcdc.jobs.keyvalue import keyvalue
from netcdc.jobs.reference import run_locally

def mapper(line):
    words = set(line.split())
    for word in words:
        yield word, (words, {other: 1 for other in sorted(words)})
        yield frozenset(words), word
        yield [1, 1.0, True][ord(word) % 3], word
        yield [2, 2.0][ord(word) % 2], 1

def reducer(key, values):
    yield repr(type(key)), {"all": values, "some": {"x", "y", "z"}}

data = as_bytes(b"a b c d e f g\\nb c x y z\\n")
held = []
run_locally(keyvalue(mapper, reducer), Setting(1, 2, {}, None, 1 << 28), [lambda: data], data,
            lambda buffer: held.append(buffer) or buffer)
print(digest(held))
"""
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert len(digests) == 1


def add_in_two(key, values):
    yield key, values[0]
    yield key, sum(values[1:])


@pytest.mark.parametrize("combiner", [None, add, add_in_two])
@pytest.mark.parametrize("memory", [1 << 28, 1 << 9])
def test_word_count(text, combiner, memory):
    content = "".join(f"w{n % 97} w{n % 13}\u2028the\n" for n in range(1000))
    result = run(keyvalue(words, add, combiner), text(content), memory=memory)
    assert sorted(read_pairs(result.parts)) == sorted(Counter(content.split()).items())


def test_skewed_keys_are_balanced(text):
    ranks = (1000 ** np.random.default_rng(0).random((15_000, 10))).astype(int)
    content = "".join(" ".join(map(str, row)) + "\n" for row in ranks.tolist())
    job = keyvalue(lambda line: [(word, "x" * 30) for word in line.split()], lambda *_: None)
    assert run(job, text(content)).excess() < 1.03


def test_params_take_the_type_of_their_default(text):
    def mapper(line, label, times=1, scale: float = 1, loud=True):
        yield label, [times, scale, loud]

    job = keyvalue(mapper, lambda key, values: [(key, values[0])])
    params = {"label": "007", "times": "3", "scale": "0.5", "loud": "No"}
    assert read_pairs(run(job, text("x"), params=params).parts) == [("007", [3, 0.5, False])]
    for bad, message in [
        ({}, "--param label=VALUE"),
        ({"label": "", "times": "many"}, "times=many: it must be a whole number"),
        ({"lable": ""}, "Did you mean 'label'"),
    ]:
        with pytest.raises(InputError, match=message):
            run(job, text("x"), params=bad)


@pytest.mark.parametrize("annotation", [int, "int", int | None, "int | None", "Optional[int]"])
@pytest.mark.parametrize(("typed", "number"), [("-1e3", -1000), ("1_000", 1000), (" +7", 7)])
def test_whole_numbers_as_they_are_typed_and_annotated(text, annotation, typed, number):
    def mapper(line, limit: annotation = None):
        yield limit, 1

    result = run(keyvalue(mapper, add), text("x"), size=1, params={"limit": typed})
    assert read_pairs(result.parts) == [(number, 1)]


@given(st.lists(st.recursive(atoms | st.just('", "'), st.lists, max_leaves=4), max_size=4))
def test_a_batch_of_json_equals_its_values_one_by_one(batch):
    assume("Infinity" not in json.dumps(batch))
    lines = [json.dumps(value, ensure_ascii=False) for value in batch]
    frozen = list(map(codec.freeze, batch))
    assert pairs_as_lines(frozen, frozen).decode() == "".join(f"{a}\t{a}\n" for a in lines)


def test_a_chain_of_different_stages(text):
    job = chain(Stage(words, add, add), Stage(lambda word, count: [(count, 1)], add))
    assert dict(read_pairs(run(job, text("a b c a\nb a d")).parts)) == {3: 1, 2: 1, 1: 2}
    assert read_pairs(run(job, text("")).parts) == []


def test_a_stage_repeats_for_rounds(text):
    job = chain(Stage(words, add), Stage(lambda key, n: [(key, n)] * 2, add, repeat=True))
    assert read_pairs(run(job, text("a"), rounds=5).parts) == [("a", 32)]
    with pytest.raises(InputError, match="--rounds"):
        run(job, text("a"))


def test_gathered_values_reach_the_next_round_and_end_the_loop(text):
    def note_largest(key, values, context):
        context.note(total := sum(values))
        yield key, total

    def grow(key, count, context):
        yield key, count + context.shared

    job = chain(
        Stage(words, note_largest, gather=max),
        Stage(grow, note_largest, gather=max, until=lambda largest, limit=99: largest > limit),
    )
    source = text("a a a b c")
    assert dict(read_pairs(run(job, source, params={"limit": "10"}).parts))["b"] == 1 + 3 + 6
    assert dict(read_pairs(run(job, source, rounds=1).parts))["b"] == 1 + 3


def test_static_values_stay_out_of_the_shuffle_and_can_change(text):
    def store(key, values, context):
        context.static = key * 1000
        yield f"not {key}", 0

    def back(key, value, context):
        yield context.static[0], value + 1

    def shorten(key, values, context):
        context.static = context.static[1:]
        yield len(context.static), values[0]

    job = chain(Stage(words, store), Stage(back, shorten, repeat=True))
    result = run(job, text("a b c"), rounds=3)
    assert read_pairs(result.parts) == [(997, 3)] * 3
    assert sum(sum(row) for calls in result.sizes for _, row in calls) < 1000


def holds_itself():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("mapper", "reducer", "message"),
    [
        (lambda line: [(line, 1 / len(line))], add, r"(?s)1 / len.*ZeroDivision.*Record: ''"),
        (words, lambda key, values: [(key, values[5])], r"(?s)IndexError.*Key: 'a'"),
        (lambda line: [("k", Path(line))], add, r"(?s)type PosixPath cannot.*Key: 'k'"),
        (lambda line: [(Path(line), 1)], add, "type PosixPath cannot"),
        (lambda line: [([line], 1)], add, "unhashable type: 'list'"),
        (lambda line: [(float("nan"), 1)], add, "NaN cannot be a key"),
        (lambda line: [("k", holds_itself())], add, "holds itself"),
        (lambda line: [1], add, r"must yield \(key, value\) pairs"),
        (words, lambda key, values: [(key, b"")], r"(?s)type bytes .* JSON.*Key: 'a'"),
    ],
)
def test_faults_in_user_code(text, mapper, reducer, message):
    with pytest.raises(JobError, match=message) as caught:
        run(keyvalue(mapper, reducer), text("a\n\n"))
    assert "keyvalue.py" not in str(caught.value).replace("test_keyvalue.py", "")


def test_functions_of_the_wrong_shape():
    with pytest.raises(InputError, match=r"words must be a function of \(key, values\)"):
        keyvalue(words, words)
