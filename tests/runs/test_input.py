"""Which bytes a run reads, with real workers: shared, copied, growing and changing files."""

import itertools
import json
import os
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import netcdc
from filesystems import ON_OWN_DISK, require_mounts, sshfs
from harness import NETCDC, WITH_TOKEN, cli, free_address, read_output, started, write_records


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def counts_in(lines):
    return {word: int(count) for word, count in map(str.split, lines)}


def count(**options):
    return counts_in(netcdc.run("wordcount", **{"workers": 3} | options).lines())


def when(phase, act):
    """A progress callback that acts once, as the phase begins."""

    def progress(step):
        if phase in step.phase and not progress.struck:
            progress.struck = True
            act()

    progress.struck = False
    return progress


@contextmanager
def growing(path):
    """Gains a line every 5 ms, and is nearly always in the middle of one."""

    def grow():
        while not stop.wait(0.005):
            file.write(b"ing\ngrow")

    stop = threading.Event()
    with open(path, "wb", buffering=0) as file:
        file.write(b"growing\ngrow")
        (thread := threading.Thread(target=grow)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


@pytest.mark.parametrize(
    "options",
    [{"local_input": "logs/*"}, {"input": "logs"}, {"input": "logs", "shared_fs": True}],
)
def test_a_growing_log_beside_a_closed_one(options):
    write({"logs/closed.txt": "closed\n" * 1000})
    with growing("logs/open.txt"):
        counts = count(**options, output="out")
    assert (counts.keys(), counts["closed"]) == ({"closed", "growing"}, 1000)


def test_shards_that_differ_only_in_content():
    """Each host unpacks its own on a fresh tmpfs: one path, inode number, size and time."""
    require_mounts()
    os.mkdir("disk")
    address = free_address()
    options = ("--local-input", "disk/*", "--workers", 3, "--listen", address, "--output", "out")
    with started("run", "wordcount", *options) as run, ExitStack() as hosts:
        for word in "abc":
            unpack = f"echo {word} > disk/shard && touch -d 2020-01-01 disk/shard"
            argv = [*ON_OWN_DISK, unpack, *NETCDC, "worker", address]
            hosts.enter_context(subprocess.Popen(argv, env=WITH_TOKEN))
        assert run.wait() == 0, run.stderr.read()
    assert counts_in(read_output(Path("out")).decode().splitlines()) == dict.fromkeys("abc", 1)


@pytest.mark.parametrize("way", ["copies", "sshfs"])
def test_one_content_on_three_hosts(way):
    write({"store/a.txt": "word\n" * 10})
    with ExitStack() as mounts:
        for host in ("host0", "host1", "host2"):
            if way == "sshfs":
                mounts.enter_context(sshfs(Path("store"), Path(host)))
            else:
                write({f"{host}/a.txt": "word\n" * 10})
        with pytest.raises(netcdc.InputError, match=r"a\.txt on worker 1.*worker 0.*--duplicates"):
            count(local_input="host{worker}")
        assert count(local_input="host{worker}", duplicates="replicas") == {"word": 10}
        assert count(local_input="host{worker}", duplicates="distinct") == {"word": 30}


def test_each_pattern_is_read_and_the_report_says_who_had_what():
    write({"all.txt": "a\n" * 100, "0/own.txt": "b\n", "2/own.txt": "cc\n"})
    options = ("--local-input", "all.txt", "--local-input", "{worker}/*", "--workers", 3)
    done = cli("run", "wordcount", *options, "--output", "out", "--json")
    assert counts_in(read_output(Path("out")).decode().splitlines()) == {"a": 100, "b": 1, "cc": 1}
    assert "No input file matches {worker}/* on worker 1" in done.stderr
    assert json.loads(done.stdout)["input_files"] == [
        {"workers": [0, 1, 2], "files": 1, "bytes": 200},
        {"workers": [0], "files": 1, "bytes": 2},
        {"workers": [2], "files": 1, "bytes": 3},
    ]
    with pytest.raises(netcdc.InputError, match=r"matches b\.txt on any worker"):
        count(local_input=["all.txt", "b.txt"])


def test_a_folder_whose_name_looks_like_a_pattern(monkeypatch):
    write({"run[1]/a.txt": "right\n", "run1/a.txt": "wrong\n"})
    monkeypatch.chdir("run[1]")
    assert count(input="*.txt", workers=1) == {"right": 1}


@pytest.mark.parametrize("way", ["renamed", "in place"])
def test_files_that_are_replaced_after_the_run_has_opened_them(way):
    names = [f"in/{number:02d}" for number in range(100 if way == "renamed" else 1)]
    write(dict.fromkeys(names, "old\n" * 70_000))

    def change():
        for name in names:
            write({"new" if way == "renamed" else name: "newer\n" * 50_000})
            if way == "renamed":
                os.replace("new", name)

    with pytest.raises(netcdc.InputError, match=r"in/\d\d changed during the run"):
        count(input="in", progress=when("waiting for workers", change))


def test_shared_fs_reads_the_coordinators_list_of_files():
    write({"in/a": "early\n"})
    late = when("waiting for workers", lambda: write({"in/b": "late\n"}))
    assert count(input="in", shared_fs=True, output="out", progress=late) == {"early": 1}
    assert late.struck


def test_bytes_that_never_reach_a_map_fail_the_run(monkeypatch):
    from netcdc.jobs.sources.blocks import Blocks

    write({"in": "word\n" * 1000})
    monkeypatch.setattr(Blocks, "__len__", lambda self: max(0, len(self._digests) - 1))
    with pytest.raises(netcdc.CheckError, match=r"got 4,9\d\d bytes, but the input has 5,000"):
        count(input="in")


def test_the_sample_of_local_input_is_small():
    write_records("in", 100_000)
    report = netcdc.run("terasort", local_input="in", workers=3, fetch=False).report
    assert report["bytes"]["control"] < 200_000


def test_memory_does_not_grow_with_the_input():
    def peaks(records):
        write_records("in", records)
        script = (
            "import netcdc, re;"
            "run = netcdc.run('terasort', input='in', workers=3, memory='32MiB', fetch=False);"
            "print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
        )
        return int(subprocess.check_output([sys.executable, "-c", script])) << 10

    assert peaks(1_500_000) - peaks(10) < 1.25 * (32 << 20)


OWN_OUTPUT = [
    {"input": "data", "output": "data"},
    {"input": "data", "output": "data/out"},
    {"input": "data", "local_output": "data/out"},
    {"local_input": "data", "output": "data/out"},
    {"local_input": "data/**/*", "local_output": "link/out"},
    {"local_input": "data", "report": "data/report.json"},
]


@pytest.mark.parametrize("options", OWN_OUTPUT)
def test_the_same_command_twice_does_not_read_its_own_output(options):
    write({"data/a.txt": "word\n"})
    os.symlink("data", "link")
    netcdc.run("wordcount", workers=1, overwrite=True, **options)
    before = {path: path.read_bytes() for path in Path("data").rglob("*") if path.is_file()}
    with pytest.raises(netcdc.InputError, match=r"earlier output|a file that the run reads"):
        netcdc.run("wordcount", workers=1, overwrite=True, **options)
    assert {p: p.read_bytes() for p in Path("data").rglob("*") if p.is_file()} == before


@pytest.mark.parametrize("option", ["output", "local_output"])
def test_own_output_is_known_through_another_mount(option):
    write({"data/a.txt": "word\n", "data/out/part-00000": "", "data/out/worker-005/part-00000": ""})
    with sshfs(Path("data"), Path("mounted")), pytest.raises(netcdc.InputError, match="earlier"):
        count(input="mounted", overwrite=True, workers=1, **{option: "data/out"})


def test_input_beside_the_output_is_in_order():
    write({"data/a.txt": "word\n", "data/part-00000": "old\t1\n"})
    assert count(input="data/*.txt", output="data", overwrite=True, workers=1) == {"word": 1}


def old_run_on(workers):
    for worker, name in itertools.product(range(workers), ("part-00006", "_SUCCESS")):
        write({f"kept/worker-{worker:03d}/{name}": ""})


def test_no_folder_of_an_earlier_run_with_more_workers_stays():
    write({"in": "word\n"})
    old_run_on(7)
    netcdc.run("wordcount", input="in", workers=3, local_output="kept", overwrite=True)
    assert sorted(os.listdir("kept")) == ["worker-000", "worker-001", "worker-002"]
    assert not list(Path("kept").glob("*/part-00006"))
    assert len(list(Path("kept").glob("*/_SUCCESS"))) == 3


@pytest.mark.parametrize("disk", ["shared", "its own"])
def test_the_old_output_of_a_lost_worker_does_not_look_current(disk):
    homes = [Path("a"), Path("a"), Path("a" if disk == "shared" else "b")]
    for name in ("part-00006", "_SUCCESS"):
        write({f"{home}/kept/worker-00{w}/{name}": "" for w, home in enumerate(homes)})
    address = free_address()
    options = {"workers": 3, "replicas": 2, "listen": address, "overwrite": True}
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("NETCDC_TOKEN", WITH_TOKEN["NETCDC_TOKEN"])
        workers = [
            stack.enter_context(started("worker", address, "--index", index, cwd=home))
            for index, home in enumerate(homes)
        ]
        kill = when("map and shuffle", workers[2].kill)
        result = netcdc.run("terasort", records=1000, local_output="kept", progress=kill, **options)
    assert result.report["lost_workers"] == [2]
    marks = Counter(mark.parent.name for mark in Path().glob("*/kept/*/_SUCCESS"))
    assert marks == {"worker-000": 1, "worker-001": 1}
