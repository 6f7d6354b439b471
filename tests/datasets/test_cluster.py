"""netcdc.Cluster: many jobs on the same workers, and input that is placed once."""

import asyncio
import gc
import json
import os
import signal
import threading
from collections import Counter
from fractions import Fraction

import numpy as np
import psutil
import pytest

import netcdc
import references
from harness import CONFIGS, require_lab, sorted_bytes, wait_for, write_records
from netcdc.report import wire_total

TEXT = "".join(f"w{n % 97} w{n % 13} the\n" for n in range(3000))
COUNTS = Counter(TEXT.split())


def counts(result):
    return references.read_table(result.outputs, int)


def pids(result):
    return [row["pid"] for row in result.report["per_worker"]]


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    (path := tmp_path_factory.mktemp("text") / "book.txt").write_text(TEXT)
    return path


@pytest.fixture(scope="module")
def cluster():
    with netcdc.Cluster(workers=7) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def books(cluster, book):
    return cluster.place(book, design="pg:2,2", waves=2)


def test_the_second_run_puts_only_its_shuffle_on_the_wire(tmp_path):
    require_lab()
    expected = sorted_bytes(write_records(tmp_path / "in", 300_000))
    with netcdc.Cluster(lab="netns", design="pg:2,2") as cluster:
        records = cluster.place(tmp_path / "in", reads=netcdc.Records(100))
        first = cluster.run("terasort", input=records)
        second = cluster.run("terasort", input=records, fetch=False)
    assert b"".join(first.outputs) == expected
    assert second.report["parts"] == first.report["parts"]
    assert 1.0 < records.report["bytes"]["kernel"] / len(expected) < 1.1
    assert second.report["bytes"]["kernel"] <= 0.47 * len(expected)
    assert second.report["bytes"]["kernel"] == pytest.approx(wire_total(second.report), rel=0.02)


def test_each_report_counts_its_own_job(cluster, books):
    reports = [cluster.run("wordcount", input=books).report for _ in range(3)]
    for report in reports:
        assert report["bytes"]["placement"] == 0
        assert report["bytes"]["shuffle"]["payload"] == reports[0]["bytes"]["shuffle"]["payload"]
        assert report["bytes"]["output"] < 1.2 * reports[0]["bytes"]["output"]
        assert report["bytes"]["control"] < 1.5 * reports[0]["bytes"]["control"]
        assert report["dataset"]["id"] == books.report["dataset"]["id"]
    assert books.report["bytes"]["placement"] > books.size == len(TEXT)


@pytest.mark.parametrize(
    ("options", "replicas", "reducers"),
    [
        ({}, 3, 3),
        ({"reducers": 1}, 3, 1),
        ({"scheme": "uncoded-unicast", "reducers": 2}, 3, 2),
        ({"scheme": "symmetric", "waves": 1}, 3, 3),
        ({"scheme": "classic", "waves": 6, "verify": "full"}, 1, 1),
    ],
    ids=str,
)
def test_a_dataset_serves_any_plan_that_fits(cluster, books, options, replicas, reducers):
    result = cluster.run("wordcount", input=books, **options)
    placement = result.report["placement"]
    assert counts(result) == COUNTS
    assert (Fraction(placement["replicas"]), Fraction(placement["reducers"])) == (
        replicas,
        reducers,
    )
    assert result.report["bytes"]["placement"] == 0


@pytest.mark.parametrize(
    ("job", "options", "message"),
    [
        ("terasort", {}, r"read as Lines\(\), but the job reads Records\(size=100\).*reads="),
        ("wordcount", {"scheme": "li"}, "another placement"),
        ("wordcount", {"replicas": 2}, "--replicas 2 does not fit"),
        ("wordcount", {"waves": 3}, "--waves 4"),
        ("wordcount", {"encoding": "cp1252"}, "--encoding applies only"),
        ("wordcount", {"memory": "2GiB"}, "memory is set for the whole cluster"),
        ("wordcount", {"records": 5}, "only one of"),
    ],
)
def test_what_a_dataset_cannot_serve(cluster, books, job, options, message):
    with pytest.raises(netcdc.InputError, match=message):
        cluster.run(job, input=books, **options)
    assert counts(cluster.run("wordcount", input=books)) == COUNTS


def test_a_dataset_is_as_it_was_placed_whatever_happens_to_its_source(cluster):
    def spoil(records, context):
        total = records.sum(dtype=np.int64)
        records[:] = 0
        return [np.array([total * (q == 0)]) for q in range(context.setting.functions)]

    def add(pieces, context):
        yield sum(piece.view(np.int64) for piece in pieces)

    def rounds(sample, setting):
        sample[:] = 0
        yield netcdc.Round(spoil, add, last=True)

    array = np.ones((5000, 4), np.uint8)
    placed = cluster.place(array, reads=netcdc.Records(4))
    array[:] = 9
    job = netcdc.Job("spoil", netcdc.Records(4), rounds)
    for _ in range(2):
        assert cluster.run(job, input=placed).outputs[0] == np.int64(20_000).tobytes()


def test_what_a_job_file_sets_in_the_environment_holds_for_its_job(cluster, books, tmp_path):
    (tmp_path / "job.py").write_text(
        "import os\nos.environ['JOB_MODE'] = 'set'\n"
        "def mapper(line):\n    yield os.environ.get('JOB_MODE'), 1\n"
        "def reducer(key, ones):\n    yield key, len(ones)\n"
    )
    job = netcdc.keyvalue(lambda line: [("JOB_MODE" in os.environ, 1)], lambda k, v: [(k, len(v))])
    for _ in range(2):
        assert dict(cluster.run(tmp_path / "job.py", input=books).pairs()) == {"set": 3000}
    assert dict(cluster.run(job, input=books).pairs()) == {False: 3000}


def test_a_job_that_fails_leaves_the_cluster_usable(cluster, books, tmp_path):
    job = {"mapper": lambda line: [(line, 1)], "reducer": lambda key, values: [(key, 1 / 0)]}
    with pytest.raises(netcdc.JobError, match="ZeroDivisionError"):
        cluster.run(job, input=books, output=tmp_path / "out")
    assert not os.listdir(tmp_path)
    assert counts(cluster.run("wordcount", input=books, output=tmp_path / "out")) == COUNTS


def test_ctrl_c_stops_a_job_that_would_never_end(cluster, books, tmp_path):
    def mapper(line):
        mark = tmp_path / str(os.getpid())
        try:
            mark.touch()
            while True:
                pass
        finally:
            mark.unlink()

    def interrupt():
        wait_for(lambda: len(os.listdir(tmp_path)) == 7)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        cluster.run(netcdc.keyvalue(mapper, lambda k, v: [], lambda k, v: []), input=books)
    assert counts(cluster.run("wordcount", input=books)) == COUNTS
    wait_for(lambda: not os.listdir(tmp_path))


async def test_calls_from_several_tasks_take_turns_and_can_be_cancelled(book):
    async with netcdc.Cluster(workers=3) as cluster:
        books = await cluster.place_async(book)
        shuffling, loop = asyncio.Event(), asyncio.get_running_loop()

        def progress(step):
            if "shuffle" in step.phase:
                loop.call_soon_threadsafe(shuffling.set)

        endless = netcdc.chain(netcdc.Stage(lambda line: [], lambda k, v: [], repeat=True))
        doomed = asyncio.create_task(
            cluster.run_async(endless, input=books, rounds=10**6, progress=progress)
        )
        others = asyncio.gather(*(cluster.run_async("wordcount", input=books) for _ in range(2)))
        await shuffling.wait()
        doomed.cancel()
        assert [counts(result) for result in await others] == [COUNTS] * 2
        assert doomed.cancelled()


def test_many_jobs_grow_nothing(book):
    def usage(result):
        processes = [psutil.Process(), *map(psutil.Process, pids(result))]
        groups = [row["groups"] for row in result.report["per_worker"]]
        return [p.num_fds() for p in processes], groups, processes[1].memory_info().rss

    def jobs(count):
        for _ in range(count):
            cluster.run("terasort", records=20_000, fetch=False)
            cluster.run("wordcount", input=cluster.place(book), reducers=1)
        return usage(cluster.run("terasort", records=20_000))

    with netcdc.Cluster(workers=3, replicas=2) as cluster:
        descriptors, groups, memory = jobs(3)
        after = jobs(25)
    assert after[0][1:] == descriptors[1:]
    assert after[1] == groups
    assert after[2] < memory + (8 << 20)  # Its share of 25 outputs would be 33 MB.


def test_an_earlier_result_stays_on_the_workers(cluster, tmp_path):
    records = write_records(tmp_path / "in", 5000)
    first = cluster.run("terasort", input=records, design="pg:2,2", fetch=False)
    second = cluster.run("terasort", input=first)
    assert b"".join(second.outputs) == sorted_bytes(records)
    assert second.report["bytes"]["placement"] == 0


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ({}, {"waves": 2}),
        ({"scheme": "classic"}, {"scheme": "li", "replicas": 2}),
        ({"scheme": "li", "replicas": 2}, {"scheme": "classic", "verify": "full"}),
    ],
    ids=["in place", "fewer parts than files", "more parts than files"],
)
def test_the_rows_of_an_earlier_result_keep_their_order(cluster, earlier, later):
    array = np.random.default_rng(0).normal(size=(45, 8))
    once = cluster.run("fft2", input=array, fetch=False, **earlier)
    twice = cluster.run("fft2", input=once, **later)
    expected = np.fft.fft2(np.fft.fft2(array))
    np.testing.assert_allclose(np.vstack([np.load(p) for p in twice.parts]), expected, atol=1e-9)


def test_an_array_dataset_can_be_read_in_more_waves(cluster):
    array = np.random.default_rng(0).normal(size=(45, 8))
    result = cluster.run("fft2", input=cluster.place(array, waves=2), waves=6, verify="full")
    np.testing.assert_allclose(np.vstack([np.load(p) for p in result.parts]), np.fft.fft2(array))


def test_a_result_of_another_cluster_is_read_from_its_files(cluster, books):
    fetched, unfetched = (cluster.run("wordcount", input=books, fetch=f) for f in (True, False))
    words = b"".join(fetched.outputs).decode().split()
    assert counts(netcdc.run("wordcount", input=fetched, workers=2)) == Counter(words)
    for input, message in ((unfetched, "not fetched"), (books, "belongs to a Cluster")):
        with pytest.raises(netcdc.InputError, match=message):
            netcdc.run("wordcount", input=input)


@pytest.mark.parametrize(
    ("job", "array", "message"),
    [
        ("fft2", np.zeros(3), "two dimensions"),
        ("fft2", np.ma.zeros((2, 2)), "mask"),
        ("terasort", np.zeros((2, 99), np.uint8), "rows of 100 bytes"),
        ("wordcount", np.zeros((2, 2)), "is text"),
    ],
)
def test_an_array_that_the_job_cannot_read(job, array, message):
    with pytest.raises(netcdc.InputError, match=message):
        netcdc.run(job, input=array)


def test_plain_lines_serve_pagerank_and_lines_under_a_header_do_not(cluster, tmp_path):
    edges = [(f"n{n}", f"n{n * n % 50}") for n in range(2000)]
    path = references.write_edges(tmp_path / "graph", edges)
    path.write_text("# A graph\n" + path.read_text())
    result = cluster.run("pagerank", input=cluster.place(path), rounds=3)
    expected = references.pagerank(edges, 3)
    assert references.read_table(result.outputs, float) == pytest.approx(expected)
    path.write_text("source target\n" + path.read_text())
    with pytest.raises(netcdc.InputError, match="reads=JOB"):
        cluster.run("pagerank", input=cluster.place(path))
    result = cluster.run("pagerank", input=cluster.place(path, reads="pagerank"), rounds=3)
    assert references.read_table(result.outputs, float) == pytest.approx(expected)


def test_k_means_moves_only_its_centres(cluster):
    points = np.random.default_rng(0).normal(size=(312_500, 10))
    centres = points[np.arange(4) * len(points) // 4]
    for _ in range(10):
        nearest = np.argmin([((points - centre) ** 2).sum(axis=1) for centre in centres], axis=0)
        centres = np.array([points[nearest == number].mean(axis=0) for number in range(4)])
    placed = cluster.place(points)
    result = cluster.run(CONFIGS / "kmeans.py", input=placed, rounds=10, param={"k": 4})
    np.testing.assert_allclose(np.loadtxt(result.lines())[:, 1:], centres, atol=1e-12)
    assert placed.size == 25_000_000
    assert wire_total(result.report) < 1_000_000


@pytest.mark.parametrize("input", ["input", "local_input"])
def test_a_lone_run_places_the_input_once_for_all_its_rounds(book, input):
    def longer(line, context):
        yield from (("words", 1) for word in line.split() if len(word) > (context.shared or 0))

    def count(key, ones, context):
        context.note((context.shared or 0) + 1)
        yield key, len(ones)

    job = netcdc.chain(netcdc.Stage(longer, count, repeat=True))
    result = netcdc.run(job, rounds=3, workers=3, replicas=2, verify="full", **{input: book})
    assert dict(result.pairs()) == {"words": sum(len(word) > 2 for word in TEXT.split())}
    first, *later = (row["placement"] for row in result.report["per_round"])
    assert len(TEXT) < first < 1.3 * len(TEXT)
    assert max(later) < 0.02 * len(TEXT)


def test_datasets_outlive_lost_workers_until_a_last_copy_goes(book):
    with netcdc.Cluster(design="pg:2,2") as cluster:
        books = cluster.place(book)
        result = cluster.run("wordcount", input=books)
        one, two, three = result.report["placement"]["files"][0]
        for worker, options in ((one, {}), (two, {"reducers": 1})):
            os.kill(pids(result)[worker], signal.SIGKILL)
            survived = cluster.run("wordcount", input=books, **options)
            assert counts(survived) == COUNTS
        assert (survived.report["lost_workers"], survived.report["restarted"]) == ([one, two], True)
        os.kill(pids(result)[three], signal.SIGKILL)
        with pytest.raises(netcdc.WorkerLost, match=r"File 0 .*start the workers anew"):
            cluster.run("wordcount", input=books)
        assert counts(cluster.run("wordcount", input=book)) == COUNTS


def test_a_closed_cluster_and_a_released_dataset(book):
    cluster = netcdc.Cluster(workers=2)
    books = cluster.place(book)
    result = cluster.run("wordcount", input=books)
    books.release()
    with pytest.raises(netcdc.InputError, match="released"):
        cluster.run("wordcount", input=books)
    cluster.close()
    with pytest.raises(netcdc.InputError, match="cluster is closed"):
        cluster.run("wordcount", input=book)
    assert counts(result) == COUNTS
    assert not any(map(psutil.pid_exists, pids(result)))


def test_a_cluster_that_is_forgotten_ends_its_workers():
    result = netcdc.Cluster(workers=2).run("terasort", records=10)
    gc.collect()
    wait_for(lambda: not any(map(psutil.pid_exists, pids(result))))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: netcdc.Cluster(output="out"), "output is no option of a Cluster"),
        (lambda: netcdc.Cluster(workers=2).place("x", rounds=2), "no option of a placement"),
    ],
)
def test_an_option_in_the_wrong_place(call, message):
    with pytest.raises(netcdc.InputError, match=message):
        call()


def test_one_cluster_across_notebook_cells(book):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    cells = [
        "import json, netcdc\ncluster = netcdc.Cluster(workers=2)",
        f"data = cluster.place({str(book)!r})",
        "def mapper(line):\n    return [(word, 1) for word in line.split()]\n"
        "job = netcdc.keyvalue(mapper, lambda word, ones: [(word, sum(ones))])",
        "results = [cluster.run(job, input=data), await cluster.run_async(job, input=data)]\n"
        "print(json.dumps([dict(result.pairs()) for result in results]))",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, timeout=60).execute()
    assert json.loads(notebook.cells[-1].outputs[0].text) == [COUNTS] * 2


def test_workers_have_no_standard_input_to_bring(cluster):
    with pytest.raises(netcdc.InputError, match=r"/dev/stdin .*--input"):
        cluster.run("wordcount", local_input="/dev/stdin")


@pytest.mark.parametrize("order", [("output", "local_output"), ("local_output", "output")])
def test_one_kind_of_output_never_lies_beside_the_other(cluster, books, tmp_path, order):
    cluster.run("wordcount", input=books, **{order[0]: tmp_path})
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(netcdc.InputError, match="holds the parts of"):
        cluster.run("wordcount", input=books, overwrite=True, **{order[1]: tmp_path})
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("kind", [KeyboardInterrupt, asyncio.CancelledError])
def test_no_kind_of_exception_in_a_job_ends_a_worker(book, kind):
    def mapper(line):
        raise kind

    with netcdc.Cluster(workers=2) as cluster:
        with pytest.raises(netcdc.JobError, match=kind.__name__):
            cluster.run({"mapper": mapper, "reducer": lambda key, values: []}, input=book)
        assert cluster.run("wordcount", input=book).report["lost_workers"] == []


def test_a_progress_function_may_exit(book):
    def progress(step):
        if step.phase == "connecting workers":
            raise SystemExit(7)

    with netcdc.Cluster(workers=2) as cluster:
        with pytest.raises(SystemExit, match="7"):
            cluster.run("wordcount", input=book, progress=progress)
        assert counts(cluster.run("wordcount", input=book)) == COUNTS


def test_ctrl_c_as_input_is_opened_stops_that_and_unlocks_the_output(
    cluster, books, book, tmp_path, monkeypatch
):
    stopped = threading.Event()

    def read_slowly(*_):
        try:
            os.kill(os.getpid(), signal.SIGINT)
            for _ in range(2000):
                stopped.wait(0.01)
        finally:
            stopped.set()

    monkeypatch.setattr("netcdc.mapreduce.operation.find_input", read_slowly)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            cluster.run("wordcount", input=book, output=tmp_path / "out")
    finally:
        signal.signal(signal.SIGINT, before)
    assert counts(cluster.run("wordcount", input=books, output=tmp_path / "out")) == COUNTS
    assert stopped.wait(10)


@pytest.mark.parametrize(
    "options",
    [{"local_input": "book.txt"}, {"dataset": "kept"}, {"records": 5, "local_output": "out"}],
)
def test_a_relative_path_on_the_workers_after_a_change_of_folder(
    cluster, tmp_path, monkeypatch, options
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(netcdc.InputError, match="Give an absolute path"):
        cluster.run("wordcount", **options)


def test_a_job_reports_the_seed_of_its_dataset(cluster):
    generated = cluster.place(records=10, seed=4, reads="terasort")
    assert cluster.run("terasort", input=generated).report["seed"] == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input": [np.eye(2), np.eye(2)]}, "not a list"),
        ({"input": "x", "reads": netcdc.Lines}, r"reads=Lines\(\.\.\.\)"),
        ({"dataset": "/kept", "waves": 5}, "waves cannot change a kept dataset"),
        ({"dataset": "/kept", "scheme": "classic"}, "scheme cannot change a kept dataset"),
    ],
)
def test_what_cannot_be_placed(cluster, options, message):
    with pytest.raises(netcdc.InputError, match=message):
        cluster.place(**options)


@pytest.mark.parametrize(
    ("points", "k", "message"), [(np.eye(3), "many", "Bad --param k"), (np.eye(3)[:0], 1, "0 rows")]
)
def test_k_means_refuses_a_bad_k(cluster, points, k, message):
    with pytest.raises(netcdc.InputError, match=message):
        cluster.run(CONFIGS / "kmeans.py", input=points, param={"k": k})
