"""Jobs of every kind through the real runtime, against answers worked out without it."""

import asyncio
import io
import json
import random
import threading
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pytest

import netcdc
import references
from harness import CONFIGS, WITH_TOKEN, cli, free_address, started, wait_for


@references.needs_gcide
def test_wordcount_of_a_dictionary():
    result = netcdc.run("wordcount", input=references.GCIDE, encoding="cp1252", design="pg:2,2")
    assert references.read_table(result.outputs, int) == references.gcide_counts()
    assert result.report["load"]["coded"] < 1.03 * 3 / 7


@references.needs_gcide
def test_text_in_another_encoding_names_the_file_the_offset_and_the_option():
    done = cli("run", "wordcount", "--input", references.GCIDE)
    assert done.returncode == 2
    assert all(word in done.stderr for word in (str(references.GCIDE), "offset", "--encoding"))


@references.needs_wordnet
def test_pagerank_of_wordnet_places_its_graph_once(tmp_path):
    edges = references.wordnet_edges()
    graph = references.write_edges(tmp_path / "graph", edges)
    result = netcdc.run("pagerank", input=graph, rounds=20, design="pg:2,2")
    ranks, expected = references.read_table(result.outputs, float), references.pagerank(edges, 20)
    assert ranks == pytest.approx(expected, rel=1e-9, abs=0)
    first, *later = result.report["per_round"]
    assert result.report["rounds"] == 20
    assert first["placement"] < 1.1 * graph.stat().st_size
    assert result.report["bytes"]["placement"] == pytest.approx(first["placement"], rel=1e-3)
    assert all(0.4 < row["coded_load"] <= 1.03 * 3 / 7 for row in [first, *later])


@pytest.mark.parametrize(
    ("scheme", "moves"),
    [
        ({"scheme": "classic", "workers": 3}, False),
        ({"scheme": "li", "workers": 4, "replicas": 2, "reducers": 1}, True),
        ({"scheme": "subsets", "design": "td:3,4,2", "strength": 3}, True),
    ],
    ids=["in place", "fewer functions than files", "more functions than files"],
)
def test_outputs_move_only_where_they_do_not_land_on_the_holders(tmp_path, scheme, moves):
    chance = random.Random(0)
    edges = [(f"n{chance.randrange(300)}", f"n{chance.randrange(400)}") for _ in range(2000)]
    graph = references.write_edges(tmp_path / "graph", edges)
    result = netcdc.run("pagerank", input=graph, rounds=3, verify="full", **scheme)
    assert references.read_table(result.outputs, float) == pytest.approx(
        references.pagerank(edges, 3), rel=1e-9
    )
    assert (result.report["per_round"][-1]["placement"] > 0) == moves


def test_fft2_of_a_shape_that_does_not_divide(tmp_path):
    array = np.random.default_rng(0).normal(size=(101, 59))
    np.save(tmp_path / "in.npy", array)
    parts = netcdc.run("fft2", input=tmp_path / "in.npy", waves=2).outputs
    stacked = np.vstack([np.load(io.BytesIO(part)) for part in parts])
    np.testing.assert_allclose(stacked, np.fft.fft2(array), atol=1e-9)


def test_connected_components_converge(tmp_path):
    edges = [(f"{group}{n}", f"{group}{n + 1}") for group in "abc" for n in range(6)]
    graph = references.write_edges(tmp_path / "graph", edges)
    labels = dict(netcdc.run(CONFIGS / "components.py", input=graph).pairs())
    assert labels == {f"{group}{n}": f"{group}0" for group in "abc" for n in range(7)}


def test_the_generator_of_rounds_keeps_one_thread_which_ends_with_the_run():
    threads = []

    def rounds(sample, setting):
        for _ in range(3):
            threads.append(threading.current_thread())
            yield netcdc.Round(lambda data, context: [data], lambda pieces, context: pieces)

    job = netcdc.Job("same", netcdc.Records(1), rounds, lambda a, b, seed: np.ones(b - a, np.uint8))
    assert netcdc.run(job, records=2, workers=1).outputs == [b"\1\1"]
    [thread] = set(threads)
    wait_for(lambda: not thread.is_alive())


def test_workers_with_different_hash_seeds_agree(tmp_path):
    (tmp_path / "in").write_text("one two three\ntwo three\nthree\n" * 50, encoding="utf-16")
    (tmp_path / "job.py").write_text(
        "def mapper(line, weight=1):\n"
        "    for word in set(line.split()):\n"
        "        yield (word, 1.0 if 'one' in line else True), {weight, word}\n"
        "def reducer(key, values):\n"
        "    yield key[0], sum(5 in value for value in values)\n"
    )
    address = free_address()
    run = ("run", "job.py", "--input", "in", "--encoding", "utf-16", "--output", "out")
    options = ("--param", "weight=5", "--workers", 3, "--replicas", 2, "--listen", address)
    with ExitStack() as stack:
        processes = [stack.enter_context(started(*run, *options, cwd=tmp_path))]
        for seed in "123":
            environment = WITH_TOKEN | {"PYTHONHASHSEED": seed}
            processes.append(stack.enter_context(started("worker", address, env=environment)))
        assert [process.wait() for process in processes] == [0] * 4
    parts = [path.read_bytes() for path in (tmp_path / "out").glob("part-*")]
    assert sorted(references.read_pairs(parts)) == [("one", 50), ("three", 150), ("two", 100)]


def test_the_async_form_with_closures(tmp_path):
    text, shortest = "a bb ccc bb\nccc ccc\n", 2
    (tmp_path / "in").write_text(text)
    job = netcdc.keyvalue(
        lambda line: ((word, 1) for word in line.split() if len(word) >= shortest),
        lambda word, counts: [(word, sum(counts))],
    )
    result = asyncio.run(netcdc.run_async(job, input=tmp_path / "in", workers=3))
    assert dict(result.pairs()) == Counter(word for word in text.split() if word != "a")
    folder = result.parts[0].parent
    del result
    assert not folder.exists()


def test_functions_from_a_notebook_cell(tmp_path):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    (tmp_path / "in").write_text("x y x\n")
    cell = f"""
import json, netcdc
def mapper(line):
    for word in line.split():
        yield word, 1
def reducer(word, counts):
    yield word, sum(counts)
job, options = netcdc.keyvalue(mapper, reducer), dict(input={str(tmp_path / "in")!r}, workers=3)
results = [netcdc.run(job, **options), await netcdc.run_async(job, **options)]
print(json.dumps([dict(result.pairs()) for result in results]))
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
    nbclient.NotebookClient(notebook, timeout=60).execute()
    assert json.loads(notebook.cells[0].outputs[0].text) == [{"x": 2, "y": 1}] * 2
