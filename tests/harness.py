"""Running netcdc for real: as a program, and in a lab with something going wrong on cue."""

import functools
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from netcdc import api, tasks
from netcdc.errors import NetcdcError
from netcdc.lab import SWITCH, Network, open_lab
from netcdc.launch.lab.audit import add_kernel_counts
from netcdc.launch.lab.coordinator import coordinator_on

NETCDC = [sys.executable, "-m", "netcdc"]
CONFIGS = Path(__file__).parent.parent / "configs"
TOKEN = "a token for tests, and long enough to be one"
JOINED = "connecting workers"  # The first phase in which every worker is there.
WITH_TOKEN = os.environ | {"NETCDC_TOKEN": TOKEN}


def cli(*arguments, **options):
    return subprocess.run(
        [*NETCDC, *map(str, arguments)], capture_output=True, text=True, **options
    )


@contextmanager
def started(*arguments, env=WITH_TOKEN, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*NETCDC, *map(str, arguments)], env=env, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return "{}:{}".format(*listener.getsockname())


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def marked(mark):
    """The living processes that have `mark` in their environment."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if os.fsencode(mark) in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def write_records(path, count, seed=0):
    records = np.random.default_rng(seed).integers(0, 256, (count, 100), np.uint8)
    records.tofile(path)
    return records


def sorted_bytes(records):
    """By Python's own sort. Random keys do not repeat, so the order is unique."""
    data = records.tobytes()
    return b"".join(sorted(data[start : start + 100] for start in range(0, len(data), 100)))


def read_output(folder):
    assert (folder / "_SUCCESS").exists()
    return b"".join(path.read_bytes() for path in sorted(folder.glob("part-*")))


@functools.cache
def _why_no_lab():
    try:
        request = api.prepare("terasort", {"lab": "netns", "loss": "1%"})
        with open_lab("netns", Network.from_config(request.config, 1)):
            return None
    except NetcdcError as error:
        return str(error)


def require_lab():
    if reason := _why_no_lab():
        pytest.skip(reason)


class Process(NamedTuple):
    pid: int

    def send_signal(self, number):
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)


def run_in_lab(
    job, *, before=None, fault=None, cue="map and shuffle", done=0, after=0.0, **options
):
    """The report of a run in the namespace lab.

    `before(lab)` changes the network first. `fault(lab, workers)` strikes, on a thread of its own,
    when `done` steps of the phase `cue` are through. Only a benchmark should delay it by `after`
    seconds. A fault that never strikes, or that raises, is an error.
    """
    require_lab()
    request = api.prepare(job, {"lab": "netns", **options})
    network = Network.from_config(request.config, request.choice.plan.workers)
    with open_lab("netns", network) as lab, ThreadPoolExecutor(1) as thread:
        workers, strikes, has_ended = [], [], threading.Event()

        def strike():
            assert not has_ended.wait(after), "The run ended before its fault."
            fault(lab, workers)

        def progress(step):
            if fault and not strikes and cue in step.phase and step.done >= done:
                strikes.append(thread.submit(strike))

        async def run():
            def started(pids):
                workers.extend(map(Process, pids))

            async with coordinator_on(lab, request.config, started) as coordinator:
                return (await coordinator.run(request, progress)).report

        if before:
            before(lab)
        counted = lab.count()
        try:
            report = tasks.run(run())
        finally:
            has_ended.set()
            for struck in strikes:
                struck.result()
        assert strikes or not fault, f"The run never came to step {done} of {cue!r}."
        if report["lost_workers"] or not (before or fault):
            add_kernel_counts(report, request.config, network, lab.count() - counted)
    return report


def set_sysctl(lab, host, name, value):
    lab.run(host, ["tee", f"/proc/sys/{name.replace('.', '/')}"], str(value))


def narrow_port(lab, host, mtu):
    """The switch drops larger frames to and from a host, whose own MTU stays as it is."""
    lab.run(SWITCH, ["ip", "link", "set", f"port{host}", "mtu", str(mtu)])
    for each in lab.network.hosts:  # A real wire carries no batches, and they would slip through.
        lab.run(each, ["ip", "link", "set", "eth0", "gso_max_segs", "1"])


def filter_at(lab, host, match, action="drop"):
    """Apply an nftables action to the matching packets that arrive at a host."""
    chain = f"chain input {{ type filter hook prerouting priority 0; {match} {action}; }}"
    lab.run(host, ["nft", "-f", "-"], f"table ip test {{ {chain}; }}\n")
