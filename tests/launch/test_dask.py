"""--dask on a real cluster."""

import os
import socket
import subprocess
import sys
from collections import Counter
from subprocess import PIPE, Popen

import pytest

import netcdc
from harness import JOINED, NETCDC, wait_for
from launch.cluster import MARK, agents, stuck_runs
from launch.exercise import exercise
from manual import example, shell
from netcdc.doctor import examine
from netcdc.launch import dask, dask_helper, start

distributed = pytest.importorskip("distributed")

# A scheduler and two workers. It notes every byte that a worker's connections bring.
CLUSTER = """
import asyncio, sys
from distributed import Scheduler, Worker
from tornado.iostream import IOStream

heard, read = open(sys.argv[1], "ab", 0), IOStream.read_from_fd

def noting(self, buffer):
    if size := read(self, buffer):
        heard.write(buffer[:size])
    return size

IOStream.read_from_fd = noting

async def main():
    quiet = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    async with Scheduler(port=0, **quiet) as scheduler:
        options = quiet | {"nthreads": 1, "local_directory": sys.argv[2]}
        async with Worker(scheduler.address, **options), Worker(scheduler.address, **options):
            print(scheduler.address, flush=True)
            await asyncio.to_thread(sys.stdin.read)

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("dask")


@pytest.fixture(scope="module")
def scheduler(folder):
    argv = [sys.executable, "-c", CLUSTER, folder / "heard", folder]
    environment = os.environ | {MARK: str(folder)}
    with Popen(argv, stdin=PIPE, stdout=PIPE, stderr=subprocess.DEVNULL, env=environment) as dask:
        yield dask.stdout.readline().decode().strip()


def test_a_run_spreads_over_the_cluster_and_its_token_stays_secret(scheduler, folder, monkeypatch):
    token, parents, listings = "5ec2e7" * 8, {}, []
    monkeypatch.setattr(start, "new_token", lambda: token)

    def look(step):
        if found := agents(folder):
            listings.extend(str(process.info) for process in found)
            parents.update({p.pid: p.ppid() for p in found if p.pid not in parents})

    options = {"records": 2000, "workers": 5, "verify": "full", "dask": scheduler}
    report = netcdc.run("terasort", progress=look, **options).report
    assert sorted(Counter(parents[row["pid"]] for row in report["per_worker"]).values()) == [2, 3]
    heard = (folder / "heard").read_bytes()
    assert b"netcdc.launch.agent" in heard and b"netcdc-ready" in heard
    for form in (token.encode(), token.encode().hex().encode(), bytes.fromhex(token)):
        assert form not in heard
    assert listings and token not in "".join(listings)
    assert not agents(folder)


def test_the_manuals_run(scheduler):
    changes = {"pip install": "#", "tcp://scheduler:8786": scheduler}
    assert "verified. 10 workers" in shell(example("deploy.md", "Dask", changes))


def test_doctor_checks_the_cluster(scheduler):
    findings = {finding.check: finding for finding in examine({"dask": scheduler})}
    assert findings["workers"].detail.startswith("3 joined")


def test_nothing_remains_after_signals_to_launchers(scheduler, folder, tmp_path):
    def launch(*arguments):
        return Popen([*NETCDC, *arguments, "--dask", scheduler])

    with stuck_runs(tmp_path, launch) as send_signals:
        before = set(agents(folder))
        with launch("run", "terasort", "--records", "9") as early:
            wait_for(lambda: set(agents(folder)) - before)
            early.kill()  # Before its workers have joined.
        send_signals()
        wait_for(lambda: not agents(folder), seconds=15)


def test_a_scheduler_does_not_take_a_run_for_idleness(scheduler):
    def idle_since(dask_scheduler):
        dask_scheduler.check_idle()  # The first call only notes the latest transitions.
        return dask_scheduler.check_idle()

    def look(step):
        if step.phase == JOINED:
            seen.append(client.run_on_scheduler(idle_since))
            seen.append(client.submit(abs, -1).result(30))  # Each worker's one thread is free.

    seen = []
    with distributed.Client(scheduler, set_as_default=False) as client:
        netcdc.run("terasort", records=9, workers=2, dask=scheduler, progress=look)
        assert seen == [None, 1]
        wait_for(lambda: client.run_on_scheduler(idle_since))


def test_a_dask_worker_without_this_netcdc(scheduler, monkeypatch):
    monkeypatch.setitem(sys.modules, "netcdc.absent", dask_helper)
    monkeypatch.setattr(dask_helper.start, "__module__", "netcdc.absent")
    with pytest.raises(netcdc.NetworkError, match=r"worker tcp://.*No module .*\n  Install netcdc"):
        netcdc.run("terasort", records=9, dask=scheduler)


def test_a_scheduler_that_is_not_there(monkeypatch):
    monkeypatch.setattr(dask, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*closed.getsockname())
        with pytest.raises(
            netcdc.NetworkError, match=f"Cannot reach the Dask scheduler at {address}"
        ):
            netcdc.run("terasort", records=9, dask=address)


def test_an_address_of_no_known_kind():
    with pytest.raises(netcdc.InputError, match="like tcp://HOST:8786"):
        netcdc.run("terasort", records=9, dask="http://127.0.0.1:8787")


def test_without_the_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(netcdc.InputError, match=r"Install netcdc\[dask\]"):
        netcdc.run("terasort", records=9, dask="127.0.0.1:8786")


def test_a_cluster_outlasts_jobs_that_fail(scheduler, folder, tmp_path):
    exercise(tmp_path, dask=scheduler)
    assert not agents(folder)
