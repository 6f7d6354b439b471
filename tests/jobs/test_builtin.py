import io
import tracemalloc
from collections import Counter
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import references
from jobs.running import run
from netcdc import residency
from netcdc.jobs.calls import Driver, call_map, call_reduce
from netcdc.jobs.catalog import BUILT_IN, find_job
from netcdc.jobs.job import Context, Setting
from netcdc.jobs.sources import generated
from references import read_table, split_records

# Names on both sides of the 8 bytes that fit in an integer.
names = st.builds(str.__add__, st.sampled_from(["a", "abcdefg"]), st.text("b#\1é", max_size=2))
spaces = st.text(" \t\x1f\u00a0\u2003", min_size=1, max_size=2)


def records(shape, count):
    rng = np.random.default_rng(1)
    data = rng.integers(0, 256, (count, 100), np.uint8)
    if shape == "hot":
        data[rng.random(count) < 0.9, :10] = 77
    elif shape == "one key":
        data[:, :10] = 0
    elif shape == "few bytes":
        data[:, :10] = np.array([0, 1, 255], np.uint8)[rng.integers(0, 3, (count, 10))]
    elif shape == "long prefix":
        data[:, :8] = 200
    elif shape != "random":
        data = data[np.lexsort(data[:, 9::-1].T)]
        data = {"sorted": data, "reversed": data[::-1], "rotated": np.roll(data, count // 3, 0)}
        data = data[shape]
    return data.tobytes()


def assert_sorts(parts, data):
    output = split_records(b"".join(parts))
    keys = [record[:10] for record in output]
    assert keys == sorted(keys)
    assert sorted(output) == sorted(split_records(data))


@pytest.mark.parametrize(
    "shape",
    ["random", "hot", "one key", "few bytes", "long prefix", "sorted", "reversed", "rotated"],
)
def test_terasort_sorts_and_spreads_evenly(tmp_path, shape):
    (tmp_path / "in").write_bytes(data := records(shape, 150_000))
    result = run("terasort", tmp_path / "in", waves=2)
    assert_sorts(result.parts, data)
    assert result.excess() < 1.03
    assert max(map(len, result.parts)) < 1.03 * len(data) / 7


@pytest.mark.parametrize(("count", "size"), [(1, 7), (5, 7), (200_000, 1)])
def test_terasort_with_tiny_and_huge_slices(tmp_path, count, size):
    (tmp_path / "in").write_bytes(data := records("few bytes", count))
    assert_sorts(run("terasort", tmp_path / "in", size=size).parts, data)


@pytest.mark.parametrize("shape", ["random", "hot"])
def test_terasort_reduces_in_little_memory(shape):
    data = np.frombuffer(records(shape, 300_000), np.uint8)
    setting = Setting(1, 1, {}, None, 8 << 20)
    round = Driver(find_job("terasort"), data[:1000], setting).first()
    context = Context(setting, round.shared)
    pieces = [call_map(round, part, context)[0] for part in np.split(data.reshape(-1, 100), 100)]
    tracemalloc.start()
    length = sum(map(len, call_reduce(round, pieces, context)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert length == len(data)
    assert peak < setting.memory


def test_terasort_does_not_check_its_memory_for_each_piece_of_each_batch(monkeypatch):
    data = np.frombuffer(records("random", 100_000), np.uint8)
    setting = Setting(1, 1, {}, None, 1 << 20)
    round = Driver(find_job("terasort"), data[:1000], setting).first()
    context = Context(setting, round.shared)
    pieces = [call_map(round, part, context)[0] for part in np.split(data.reshape(-1, 100), 100)]
    checks = []
    monkeypatch.setattr(residency, "trim", lambda: checks.append(1))
    batches = len(list(call_reduce(round, pieces, context)))
    assert batches > 50
    assert batches <= len(checks) < 5 * (len(pieces) + batches)


@pytest.mark.parametrize("job", BUILT_IN)
def test_empty_input(tmp_path, job):
    (tmp_path / "in").touch()
    parts = run(job, tmp_path / "in").parts
    assert len(parts) == 7
    assert not any(np.load(io.BytesIO(part)).size if job == "fft2" else part for part in parts)


def test_wordcount_splits_as_python_does(tmp_path):
    text = "a\u00a0b\x1cc\u2003a\x85é\u200bz \x01 \U0001f600\ta\n" * 9000 + "x" * 100_000 + " a"
    (tmp_path / "in").write_text(text)
    assert read_table(run("wordcount", tmp_path / "in", size=2).parts, int) == Counter(text.split())


def test_wordcount_of_generated_text():
    source = generated(find_job("wordcount"), 3000, 0)
    counts = read_table(run("wordcount", source).parts, int)
    assert counts == Counter(source.read(0, 1).tobytes().decode().split())
    assert sum(counts.values()) == 30_000


def assert_ranks(parts, edges, steps):
    ranks, expected = read_table(parts, float), references.pagerank(edges, steps)
    assert ranks.keys() == expected.keys()
    np.testing.assert_allclose([ranks[name] for name in expected], list(expected.values()), 1e-9)


@pytest.mark.parametrize("steps", [1, 2, None])
def test_pagerank_with_repeats_loops_comments_and_dangling_nodes(tmp_path, steps):
    (tmp_path / "in").write_text("# graph\na b\n\n a\tb # again\nb C#\nb b\né a\n  #x y")
    edges = [("a", "b"), ("b", "C#"), ("b", "b"), ("é", "a")]
    assert_ranks(run("pagerank", tmp_path / "in", rounds=steps).parts, edges, steps or 20)


@given(st.lists(st.tuples(names, spaces, names), min_size=1, max_size=30), st.sampled_from([1, 4]))
@settings(max_examples=50, deadline=None)
def test_pagerank_tells_names_apart_as_python_does(tmp_path_factory, lines, size):
    text = "\n".join(map("".join, lines))
    (path := tmp_path_factory.mktemp("graph") / "in").write_text(text)
    edges = [line.split() for line in text.split("\n")]
    assert_ranks(run("pagerank", path, size=size, rounds=2).parts, edges, 2)


@pytest.mark.parametrize("pattern", ["{}", "node{:04}", "https://example.org/{}/index.html"])
def test_pagerank_spreads_similar_names(tmp_path, pattern):
    nodes = list(map(pattern.format, range(4000)))
    graph = references.write_edges(tmp_path / "in", pairwise(nodes))
    sizes = [part.count(b"\n") for part in run("pagerank", graph, size=8, rounds=1).parts]
    assert sum(sizes) == 4000
    assert max(sizes) < 1.2 * 500


def test_pagerank_stops_at_its_tolerance():
    source = generated(find_job("pagerank"), 2000, 0)
    edges = [line.split() for line in source.read(0, 1).tobytes().decode().splitlines()]
    result = run("pagerank", source, params={"tolerance": "1e-6"})
    steps = len(result.sizes) - 2
    assert_ranks(result.parts, edges, steps)
    ranks = [list(references.pagerank(edges, steps - back).values()) for back in (2, 1, 0)]
    before, last = np.abs(np.diff(ranks, axis=0)).sum(axis=1)
    assert last < 1e-6 <= before


def test_pagerank_adds_in_an_order_that_no_numpy_changes():
    """The total of the dangling ranks is Python's from left to right, to the last bit."""
    job, setting, count = find_job("pagerank"), Setting(1, 1, {}, None, 1 << 28), 20_000
    edges = [f"{n} {n * n % count + count}\n{n} {n % 97 + count}\n" for n in range(count)]
    data = np.frombuffer("".join(edges).encode(), np.uint8)
    driver, static, block = Driver(job, data[:0], setting), {}, job.reads.parse(data)
    round = driver.first()
    for _ in range(4):
        context = Context(setting, round.shared, 0, (), static)
        [block] = call_reduce(round, call_map(round, block, context), context)
        round = driver.next([context.note])
    assert context.note[0] == reduce(add, block.view(np.float64)[count:].tolist())


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (50, 3), (101, 67)])
@pytest.mark.parametrize("dtype", ["f8", "c16", "f4", ">i2", "?"])
def test_fft2(tmp_path, shape, dtype):
    values = np.random.default_rng(0).normal(0, 9, (2, *shape))
    array = (values[0] + 1j * values[1] if dtype == "c16" else values[0]).astype(dtype)
    np.save(tmp_path / "in.npy", np.asfortranarray(array) if dtype == "c16" else array)
    parts = run("fft2", tmp_path / "in.npy", waves=2, memory=1 << 16).parts
    stacked = np.vstack([np.load(io.BytesIO(part)) for part in parts])
    expected = np.fft.fft2(array)
    assert stacked.dtype == expected.dtype
    np.testing.assert_allclose(stacked, expected, atol=1e-2 if dtype == "f4" else 1e-9)


@pytest.mark.parametrize(
    ("dtype", "works_in"),
    [("g", "f8"), ("G", "c16"), (">g", "f8"), ("f2", "f2"), ("u8", "f8"), ("i8", "f8")],
)
def test_fft2_of_rare_types(tmp_path, dtype, works_in):
    top = 2**62 if dtype in ("u8", "i8") else 100
    array = np.random.default_rng(0).integers(0, top, (9, 8)).astype(dtype)
    np.save(tmp_path / "in.npy", array)
    parts = run("fft2", tmp_path / "in.npy").parts
    stacked = np.vstack([np.load(io.BytesIO(part)) for part in parts])
    expected = np.fft.fft2(array.astype(works_in))
    assert stacked.dtype == expected.dtype
    np.testing.assert_allclose(stacked, expected, atol=top * (1e-2 if dtype == "f2" else 1e-12))


def test_fft2_writes_one_kind_of_nan(tmp_path):
    array = np.ones((4, 4))
    array.view(np.uint64)[0, 0], array[1, 1] = 0xFFF8_0000_0000_0123, np.inf
    np.save(tmp_path / "in.npy", array)
    [part] = run("fft2", tmp_path / "in.npy", size=1).parts
    parts = np.load(io.BytesIO(part)).view(np.float64)
    assert set(parts[np.isnan(parts)].view(np.uint64).tolist()) == {0x7FF8 << 48}
