"""`netcdc worker` started by hand and by Open MPI."""

import shutil
import signal
import subprocess
from contextlib import contextmanager
from subprocess import DEVNULL, PIPE, Popen

import psutil
import pytest

import netcdc
from harness import JOINED, NETCDC, free_address
from launch.cluster import finish
from manual import example, shell
from netcdc.transport.identity import new_token

needs_open_mpi = pytest.mark.skipif(not shutil.which("orterun"), reason="no Open MPI 4")


@pytest.fixture
def address(monkeypatch, tmp_path):
    (tmp_path / "token").write_text(new_token())
    monkeypatch.delenv("NETCDC_TOKEN", raising=False)
    monkeypatch.setenv("NETCDC_TOKEN_FILE", str(tmp_path / "token"))
    return free_address()


@contextmanager
def mpirun(address, *options):
    argv = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", *options]
    argv += ["-n", "3", "-x", "NETCDC_TOKEN_FILE", *NETCDC, "worker", address]
    with Popen(argv, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, text=True) as ranks:
        try:
            yield ranks
        finally:
            ranks.terminate()


def test_the_manuals_workers_started_by_hand(address, tmp_path):
    changes = {"0.0.0.0:7000": address, "head:7000": address, "# on head": "&"}
    script = example(
        "deploy.md", "Workers that you start", changes | {"# seven": "--processes 7 #"}
    )
    assert "verified. 7 workers" in shell(script + "wait $!", {"HOME": str(tmp_path)})
    assert (tmp_path / ".netcdc-token").stat().st_mode & 0o777 == 0o600


@needs_open_mpi
def test_the_manuals_ranks_do_the_job_and_end_cleanly(address):
    anywhere = "mpirun 2>&1 --allow-run-as-root --oversubscribe -n 3"
    changes = {"0.0.0.0:7000": address, "head:7000": address, "--workers 7": "--workers 3"}
    printed = shell(example("deploy.md", "MPI", changes | {"mpirun -n 7": anywhere}))
    assert printed.startswith("terasort: verified. 3 workers")


@needs_open_mpi
def test_a_failed_run_fails_mpirun(address):
    job = {"mapper": lambda line: [(line, 1)], "reducer": lambda key, values: [1 / 0]}
    with mpirun(address) as ranks:
        with pytest.raises(netcdc.JobError):
            netcdc.run(job, input=__file__, workers=3, listen=address)
        assert finish(ranks).returncode == 1


@needs_open_mpi
def test_with_recovery_enabled_the_other_ranks_outlive_a_killed_one(address):
    def kill_one(step):
        if step.phase == JOINED:
            psutil.Process(ranks.pid).children()[0].send_signal(signal.SIGKILL)
            with pytest.raises(subprocess.TimeoutExpired):  # It would end the rest after 1 s.
                ranks.wait(2.5)

    options = {"records": 2000, "workers": 3, "replicas": 2, "verify": "full", "listen": address}
    with mpirun(address, "--enable-recovery") as ranks:
        report = netcdc.run("terasort", progress=kill_one, **options).report
        finish(ranks)
    assert len(report["lost_workers"]) == 1
