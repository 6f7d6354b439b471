"""`netcdc worker --stay` serves the next run, however the last one ended."""

import os
import signal
import uuid
from contextlib import contextmanager

import psutil
import pytest

import netcdc
from harness import JOINED, TOKEN, WITH_TOKEN, free_address, marked, started, wait_for
from launch.cluster import STUCK_JOB
from launch.exercise import exercise


@pytest.fixture
def address(monkeypatch):
    monkeypatch.setenv("NETCDC_TOKEN", TOKEN)
    return free_address()


@contextmanager
def staying(address, *options, **popen):
    """None of its processes may outlive it."""
    mark = uuid.uuid4().hex
    environment = WITH_TOKEN | {"MARK": mark}
    with started("worker", address, "--stay", *options, env=environment, **popen) as worker:
        yield worker
    wait_for(lambda: not marked(mark))


@contextmanager
def stuck_run(address, folder):
    (folder / "stuck.py").write_text(STUCK_JOB)
    (folder / "in").write_text(f"{folder / 'begun'}\n")
    job = [folder / "stuck.py", "--input", folder / "in"]
    with started("run", *job, "--workers", 1, "--listen", address) as run:
        wait_for((folder / "begun").exists)
        yield run


def sort(address, workers=1, **options):
    common = {"records": 100, "verify": "full", "listen": address, "join_timeout": "40s"}
    report = netcdc.run("terasort", workers=workers, **common, **options).report
    assert report["lost_workers"] == []
    return [row["pid"] for row in report["per_worker"]]


def test_in_a_folder_whose_files_are_named_like_libraries(address, tmp_path):
    for name in ("random", "numpy"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('not the library')\n")
    with staying(address, "--processes", 2, "--index", 0, cwd=tmp_path):
        assert len({*sort(address, 2), *sort(address, 2)}) == 4


def test_after_ctrl_c_to_the_coordinator_while_the_job_holds_the_lock(address, tmp_path):
    with staying(address):
        with stuck_run(address, tmp_path) as run:
            run.send_signal(signal.SIGTERM)
        sort(address)


def test_after_it_was_stopped_for_too_long(address):
    def freeze(step):
        if step.phase == JOINED:
            family = [psutil.Process(worker.pid), *psutil.Process(worker.pid).children(True)]
            next(p for p in family if p.net_connections()).suspend()

    with staying(address) as worker:
        with pytest.raises(netcdc.WorkerLost, match="silent"):
            sort(address, progress=freeze, lost_after="1s", fail_on_loss=True)
        sort(address)


def test_after_a_job_that_crashes_the_interpreter(address):
    def rounds(sample, setting):
        yield netcdc.Round(
            lambda *_: os.kill(os.getpid(), signal.SIGKILL), lambda *_: [], last=True
        )

    with staying(address):
        with pytest.raises(netcdc.WorkerLost):
            job = netcdc.Job("crash", netcdc.Records(1), rounds)
            netcdc.run(job, input=__file__, workers=1, listen=address)
        sort(address)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=str)
def test_a_signal_to_the_worker_ends_even_a_busy_child(address, tmp_path, number):
    with staying(address) as worker, stuck_run(address, tmp_path) as run:
        worker.send_signal(number)
        assert worker.wait(30) == (1 if number == signal.SIGTERM else -number)
        assert run.wait(30) == 1


def test_after_a_cluster_that_outlasted_jobs_that_fail(address, tmp_path):
    with staying(address, "--processes", 3):
        pids = exercise(tmp_path, listen=address)
        assert not set(pids) & set(sort(address, 3))
