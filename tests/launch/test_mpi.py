"""`netcdc worker` under Open MPI's mpirun, and the batch script with a stand-in for srun."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import psutil
import pytest

import netcdc
from launch.cluster import NETCDC, finish
from netcdc.runtime.progress import JOINED
from netcdc.transport.identity import new_token

needs_open_mpi = pytest.mark.skipif(not shutil.which("orterun"), reason="no Open MPI 4")


@pytest.fixture
def address(monkeypatch, tmp_path):
    (tmp_path / "token").write_text(new_token())
    monkeypatch.delenv("NETCDC_TOKEN", raising=False)
    monkeypatch.setenv("NETCDC_TOKEN_FILE", str(tmp_path / "token"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        return "{}:{}".format(*free.getsockname())


@contextmanager
def mpirun(address, *options):
    argv = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", *options]
    argv += ["-n", "3", "-x", "NETCDC_TOKEN_FILE", *NETCDC, "worker", address]
    with Popen(argv, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, text=True) as ranks:
        try:
            yield ranks
        finally:
            ranks.terminate()


@needs_open_mpi
def test_ranks_do_the_job_and_end_cleanly(address):
    with mpirun(address) as ranks:
        result = netcdc.run("terasort", records=2000, workers=3, listen=address, verify="full")
        done = finish(ranks)
    assert sum(map(len, result.outputs)) == 200_000
    assert (done.returncode, done.stderr) == (0, "")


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


def test_the_batch_script_runs_a_job_and_removes_its_token(tmp_path, address):
    (tmp_path / "srun").write_text(
        '#!/bin/sh\nwhile [ "$1" != netcdc ]; do shift; done\nexec "$@" --processes $SLURM_NTASKS\n'
    )
    (tmp_path / "srun").chmod(0o755)
    host, port = address.split(":")
    environment = os.environ | {
        "PATH": f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HOME": str(tmp_path), "SLURM_NTASKS": "3", "SLURM_JOB_ID": "1",
        "SLURMD_NODENAME": host, "NETCDC_PORT": port,
    }  # fmt: skip
    script = Path(__file__).parents[2] / "deploy" / "slurm.sbatch"
    argv = ["bash", script, "terasort", "--records", "100", "--output", tmp_path / "out"]
    subprocess.run(argv, env=environment, check=True, timeout=60)
    assert (tmp_path / "out" / "_SUCCESS").exists()
    assert not list(tmp_path.glob(".netcdc*"))
