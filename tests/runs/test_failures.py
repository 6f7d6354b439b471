"""Bad input and failed checks: one clear message, the right status, and nothing left behind."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import sys
import uuid

import pytest

import netcdc
from harness import (
    NETCDC,
    WITH_TOKEN,
    cli,
    free_address,
    marked,
    read_output,
    started,
    wait_for,
    write_records,
)
from netcdc.transport.inbox import Inbox
from netcdc.transport.multicast import Multicast

REDUCER = "def reducer(key, values):\n    yield key, len(values)\n"


def failing_run(folder, *arguments, status, **options):
    """The message of a run that must fail and leave neither processes nor output."""
    mark = uuid.uuid4().hex
    environment = WITH_TOKEN | {"MARK": mark} | options.pop("env", {})
    done = cli("run", *arguments, "--output", "out", cwd=folder, env=environment, **options)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    assert done.stderr.count("netcdc: ") == 1 + (
        "--listen" in arguments and "joined" in done.stderr
    )
    assert "broke down" not in done.stderr
    assert not (folder / "out").exists()
    wait_for(lambda: not marked(mark))
    return done.stderr


def job_in(folder, source, lines=200):
    (folder / "job.py").write_text(source)
    (folder / "in").write_text("".join(f"line {number}\n" for number in range(lines)))
    return "job.py", "--input", "in"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("terasort --input nowhere", "nowhere"),
        ("terasort --input short", "cut short"),
        ("terasort", "--records"),
        ("terasort --records 5 --input short", "only one of"),
        ("terasort --records 5 --design pg:2,6", "prime power"),
        ("terasort --records 5 --rate 1G", "--lab"),
        ("terasort --records 5 --rounds 2", "does not iterate"),
        ("terasort --records 5 --report short/report.json", "Cannot write the report"),
        ("terasort --records 5 --spill nowhere", "--spill"),
        ("terasort --records 1e8 --staged", "--memory"),
        ("terasrot --records 5", "Did you mean 'terasort'"),
        ("typo.yaml", "Did you mean 'records'"),
    ],
)
def test_bad_input(tmp_path, arguments, cause):
    (tmp_path / "short").write_bytes(bytes(250))
    (tmp_path / "typo.yaml").write_text("job: terasort\nrecrods: 5\n")
    assert cause in failing_run(tmp_path, *arguments.split(), status=2)


def test_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = "{}:{}".format(*taken.getsockname())
        message = failing_run(tmp_path, "terasort", "--records", 5, "--listen", address, status=1)
    assert f"{address}: Address already in use" in message


def test_listening_needs_a_long_token(tmp_path):
    arguments = ("terasort", "--records", 5, "--listen", free_address())
    assert "netcdc token" in failing_run(
        tmp_path, *arguments, status=2, env={"NETCDC_TOKEN": "abc"}
    )


def test_a_worker_with_the_wrong_token_never_joins(tmp_path):
    address = free_address()
    with started("worker", address, env=os.environ | {"NETCDC_TOKEN": "x" * 40}) as worker:
        arguments = ("terasort", "--records", 5, "--listen", address, "--join-timeout", "3s")
        message = failing_run(tmp_path, *arguments, status=1)
        assert "another token" in worker.communicate()[1]
        assert worker.returncode == 1
    assert "0 of 7 workers" in message
    assert "failed to prove the token" in message


def test_a_map_that_raises_shows_its_traceback_once(tmp_path):
    job = job_in(tmp_path, "def mapper(line):\n    yield line, 1 / (line != 'line 77')\n" + REDUCER)
    message = failing_run(tmp_path, *job, status=1)
    assert message.count("Traceback") == message.count("ZeroDivisionError") == 1
    assert all(text in message for text in ("On worker", "job.py", "1 / (line", "'line 77'"))


def test_a_value_that_cannot_be_encoded_names_its_type(tmp_path):
    job = job_in(tmp_path, "def mapper(line):\n    yield line, range(3)\n" + REDUCER)
    assert "range" in failing_run(tmp_path, *job, status=1)


def test_a_map_that_differs_between_holders(tmp_path):
    job = job_in(tmp_path, "import os\ndef mapper(line):\n    yield line, os.getpid()\n" + REDUCER)
    message = failing_run(tmp_path, *job, status=1)
    assert all(text in message for text in ("map of file", "for function", "deterministic"))
    assert message.count("worker ") == 2


def test_a_reduce_that_differs_between_replicas(tmp_path):
    source = "import os\ndef mapper(line):\n    yield line, 1\n"
    job = job_in(tmp_path, source + "def reducer(key, values):\n    yield key, os.getpid()\n")
    assert "reduce of function" in failing_run(tmp_path, *job, status=1)


def test_recomputing_catches_what_replicas_cannot(tmp_path):
    job = job_in(tmp_path, "import os\ndef mapper(line):\n    yield os.getpid(), 1\n" + REDUCER)
    message = failing_run(tmp_path, *job, "--scheme", "classic", "--verify", "full", status=1)
    assert "computed in one process" in message


def test_a_worker_whose_sockets_send_more_than_the_plan_fails_the_run(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from netcdc.transport.mesh import Mesh\n"
        "def send(mesh, channel, tag, message, true=Mesh.send):\n"
        "    true(mesh, channel, tag + 1000, message[:1]); true(mesh, channel, tag, message)\n"
        "Mesh.send = send\n"
    )
    arguments = ("terasort", "--records", 1000)
    message = failing_run(tmp_path, *arguments, status=1, env={"PYTHONPATH": str(tmp_path)})
    assert "its share of the plan" in message


@pytest.mark.parametrize("transport", ["multicast", "fanout"])
def test_an_error_in_a_callback_of_a_worker_fails_the_run(tmp_path, transport):
    (tmp_path / "sitecustomize.py").write_text(
        "from netcdc.transport.inbox import Inbox\n"
        "def add(*_): raise MemoryError\n"
        "Inbox.add = add\n"
    )
    arguments = ("terasort", "--records", 100, "--scheme", "classic", "--transport", transport)
    message = failing_run(tmp_path, *arguments, status=1, env={"PYTHONPATH": str(tmp_path)})
    assert all(text in message for text in ("On worker", "Out of memory"))


@pytest.mark.parametrize("callback", [(Inbox, "add"), (Multicast, "_read_feedback")], ids=str)
def test_an_error_in_a_callback_of_the_coordinator_fails_the_run(tmp_path, monkeypatch, callback):
    async def on_the_callers_loop():
        run = netcdc.run_async("terasort", input=tmp_path / "in", workers=2)
        await asyncio.wait_for(run, 30)

    write_records(tmp_path / "in", 100)
    monkeypatch.setattr(*callback, lambda *_: 1 / 0)
    with pytest.raises(netcdc.RunError, match=r"(?s)On the coordinator.*ZeroDivisionError"):
        asyncio.run(on_the_callers_loop())


def test_a_holder_with_another_copy_of_a_shared_file(tmp_path):
    """/proc/self/cwd is one path that differs between workers."""
    folders = [tmp_path / name for name in "ab"]
    for seed, folder in enumerate(folders):
        folder.mkdir()
        write_records(folder / "in", 1000, seed)
    address, shared = free_address(), ("--input", "/proc/self/cwd/in", "--shared-fs")
    options = ("--workers", 2, "--replicas", 2, "--listen", address)
    with (
        started("run", "terasort", *shared, *options, cwd=folders[0]) as run,
        started("worker", address, cwd=folders[0]),
        started("worker", address, cwd=folders[1]) as worker,
    ):
        assert "/proc/self/cwd/in has other content on worker" in run.communicate()[1]
        assert (run.returncode, worker.wait()) == (2, 1)


def test_a_full_spill_disk(tmp_path):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs user namespaces, to mount a small disk")
    run = "run terasort --records 5e5 --memory 16MiB --spill ."
    script = f'mount -t tmpfs -o size=2m none "$0" && cd "$0" && "$@" {run}; echo $? $(ls -A)'
    done = subprocess.run([*unshare, "sh", "-c", script, tmp_path, *NETCDC], capture_output=True)
    assert done.stdout == b"1\n"
    assert b"No space left on device" in done.stderr
    assert b"--spill" in done.stderr


def test_an_old_output_stays_until_a_new_one_is_whole(tmp_path):
    out = tmp_path / "out"
    netcdc.run("terasort", records=100, workers=4, scheme="classic", output=out)
    (out / "notes.txt").write_text("mine")
    old = read_output(out)
    with pytest.raises(netcdc.InputError, match="--overwrite"):
        netcdc.run("terasort", records=10, output=out)
    job_in(tmp_path, "def mapper(line):\n    yield 1 / 0\n" + REDUCER)
    with pytest.raises(netcdc.JobError):
        netcdc.run(tmp_path / "job.py", input=tmp_path / "in", output=out, overwrite=True)
    assert read_output(out) == old
    netcdc.run("terasort", records=10, workers=2, scheme="classic", output=out, overwrite=True)
    assert sorted(os.listdir(out)) == ["_SUCCESS", "notes.txt", "part-00000", "part-00001"]
    assert len(read_output(out)) == 1000


def test_sigterm_during_a_read_ends_a_staying_worker_that_a_shell_put_in_the_background(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import signal\n"
        "from netcdc.control.connection import Connection\n"
        "signal.signal(signal.SIGINT, signal.SIG_IGN)\n"
        "Connection.data_received = lambda *_: signal.raise_signal(signal.SIGTERM)\n"
    )
    address, sabotaged = free_address(), WITH_TOKEN | {"PYTHONPATH": str(tmp_path)}
    with (
        started("run", "terasort", "--records", 10, "--workers", 2, "--listen", address),
        started("worker", address, "--stay", env=sabotaged) as worker,
    ):
        try:
            assert worker.wait(timeout=30) == 1
        finally:
            worker.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_a_signal_to_the_launcher_ends_even_busy_workers(tmp_path, number):
    # This sleep keeps Python's lock, so the worker's own loop never runs again.
    source = "import ctypes\ndef mapper(line):\n    open('busy', 'w')\n"
    source += "    yield ctypes.PyDLL(None).sleep(99), 1\ncombiner = reducer = lambda k, v: []\n"
    mark, job = uuid.uuid4().hex, job_in(tmp_path, source)
    options = {"cwd": tmp_path, "env": os.environ | {"MARK": mark}}
    with started("run", *job, "--workers", 2, "--output", "out", **options) as run:
        wait_for((tmp_path / "busy").exists)
        run.send_signal(number)
        wait_for(lambda: not marked(mark), seconds=15)
        if number != signal.SIGKILL:
            assert (run.wait(), run.stderr.read().strip()) == (1, "netcdc: Interrupted.")
            assert not (tmp_path / "out").exists()
    assert not (tmp_path / "out/_SUCCESS").exists()


def test_a_worker_still_ends_if_its_job_takes_the_interpreter_lock_as_the_heartbeat_stops():
    source = "import ctypes\nfrom netcdc.worker.heartbeat import HeartbeatProcess\n"
    source += "HeartbeatProcess(None, None).stop()\nctypes.PyDLL(None).sleep(99)\n"
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, timeout=30)
    assert (done.returncode, done.stderr) == (1, b"")
