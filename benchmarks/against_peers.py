"""netcdc beside Open MPI, Dask and uftp, in the lab, on the same records, every output checked.

python benchmarks/against_peers.py [--repeats 3] [sorts] [multicast]

Needs Debian's openmpi-bin, and `pip install -e '.[benchmarks]'`. uftp is downloaded with apt-get
and unpacked, not installed: its package would start a receiver service.
"""

import argparse
import filecmp
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from common import SEED, check_parts, coded_bytes, heading, median_run, row, sort
from netcdc.config import Config
from netcdc.lab import SWITCH, Network, open_lab
from netcdc.plans.link_time import link_limit

PEERS = Path(__file__).resolve().parent / "peers"
WORKERS = 7
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
ONE_COPY = {"workers": WORKERS, "replicas": 3, "reducers": 1}

# Name, network, records, netcdc's scheme, MPI's scheme, and whether Dask can do the same job.
SORTS = [
    ("`shared`, three copies", {"rate": "100mbit"}, 10**6, {}, "uncoded-unicast", False),
    ("`shared`, one copy", {"rate": "100mbit"}, 10**6, ONE_COPY, "classic", True),
    *(
        (f"`{name}`, three copies", {"rate": "100mbit", "topology": name}, 10**6, {},
         "uncoded-unicast", False)
        for name in ("uplink", "switched")
    ),
    ("No limit, 500 MB, three copies", {}, 5 * 10**6, {}, "uncoded-unicast", False),
    ("No limit, 500 MB, `classic`", {}, 5 * 10**6, {"scheme": "classic"}, "classic", True),
]  # fmt: skip


@contextmanager
def lab_with(network):
    """A lab, and a scratch folder. Whatever is started in the lab ends with it."""
    described = Network.from_config(Config.from_options(network), WORKERS)
    with tempfile.TemporaryDirectory() as folder, open_lab("netns", described) as lab:
        yield lab, Path(folder)


def checked_seconds(output, count):
    result = json.loads(output.splitlines()[-1])
    check_parts(count, result["parts"])
    return result["seconds"]


def mpi(network, count, scheme):
    with lab_with(network) as (lab, folder):
        # In place of ssh: enter the host's namespace, under a host name of its own.
        cases = "".join(f"{lab.address(w)}) net={lab.namespaces[w]};; " for w in range(WORKERS))
        agent = folder / "agent"
        agent.write_text(
            f"#!/bin/sh\nhost=$1; shift; case $host in {cases}esac\n"
            'exec nsenter --net="$net" unshare --uts sh -c "hostname $host; $*"\n'
        )
        agent.chmod(0o755)
        settings = {
            "plm_rsh_agent": agent, "plm_rsh_no_tree_spawn": 1, "orte_keep_fqdn_hostnames": 1,
            "pml": "ob1", "btl": "tcp,self", "mpi_yield_when_idle": 1,
            "coll_tuned_use_dynamic_rules": 1, "coll_tuned_alltoallv_algorithm": 2,
        }  # fmt: skip
        command = ["nsenter", f"--net={lab.namespaces[WORKERS]}", "mpirun", "--allow-run-as-root"]
        command += [str(word) for pair in settings.items() for word in ("--mca", *pair)]
        command += ["--bind-to", "none", "--host", ",".join(map(lab.address, range(WORKERS)))]
        command += ["env", "OPENBLAS_NUM_THREADS=1", sys.executable, str(PEERS / "mpi_sort.py")]
        return checked_seconds(lab.run(SWITCH, [*command, str(count), str(SEED), scheme]), count)


def dask(network, count):
    with lab_with(network) as (lab, folder):
        scheduler, program = f"tcp://{lab.address(WORKERS)}:8786", [sys.executable, "-m", "dask"]
        start = partial(lab.spawn, cwd=folder, **QUIET)
        start(WORKERS, [*program, "scheduler", "--host", scheduler, "--no-dashboard"])
        for worker in range(WORKERS):
            options = ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--memory-limit", "0"]
            start(worker, [*program, "worker", scheduler, "--host", lab.address(worker), *options])
        client = [sys.executable, str(PEERS / "dask_sort.py"), scheduler, str(count), str(SEED)]
        return checked_seconds(lab.run(WORKERS, client), count)


def sorts(repeats):
    heading("Case", "netcdc", "MPI", "Dask", "MPI / netcdc", "Dask / netcdc")
    for name, network, count, ours, theirs, with_dask in SORTS:
        times = []
        for _ in range(repeats):  # Interleaved, so that a slow spell of the machine hits all.
            times.append([
                sort(count, **network, **ours)["seconds"]["job"],
                mpi(network, count, theirs),
                dask(network, count) if with_dask else 0,
            ])  # fmt: skip
        own, *others = (sorted(column)[repeats // 2] for column in zip(*times, strict=True))
        cells = [f"{seconds:.2f} s" if seconds else "" for seconds in (own, *others)]
        row(name, *cells, *(f"{seconds / own:.2f}" if seconds else "" for seconds in others))


def uftp(programs, network, size, pace):
    """The seconds and the kernel's bytes for one file to four receivers, unencrypted."""
    with lab_with(network) as (lab, folder):
        (folder / "file").write_bytes(os.urandom(size))
        buffer = ["-B", "4194304"]
        for host in range(1, 5):
            (folder / str(host)).mkdir()
            receiver = [programs / "uftpd", "-d", "-U", f"0x{host}", "-D", folder / str(host)]
            lab.spawn(host, [*map(str, receiver), "-I", "eth0", *buffer], **QUIET)
        time.sleep(1)
        sender = [str(programs / "uftp"), "-Y", "none", "-I", "eth0", "-b", "1400", *buffer, *pace]
        sender += ["-H", "0x1,0x2,0x3,0x4", "-r", "0.02:0.01:15", str(folder / "file")]
        before = lab.count()
        log = lab.spawn(0, sender, stderr=subprocess.PIPE, text=True).communicate()[1]
        assert all(filecmp.cmp(folder / "file", folder / f"{h}/file", False) for h in range(1, 5))
        seconds = float(log.partition("Total elapsed time:")[2].split()[0])
        return seconds, (lab.count() - before).bytes


def multicast(repeats):
    with tempfile.TemporaryDirectory() as folder:
        programs = Path(shutil.which("uftp") or f"{folder}/usr/bin/uftp").parent
        if not programs.exists():
            unpack = "apt-get download -qq uftp && dpkg -x uftp*.deb ."
            subprocess.run(unpack, shell=True, cwd=folder, check=True, **QUIET)
        heading(
            "`shared`, 100 Mbit/s", "netcdc repair", "netcdc / limit", "uftp repair", "uftp / limit"
        )
        lossless = None
        for loss in ("0%", "1%", "5%"):
            network = {"rate": "100mbit", "loss": loss}
            report = median_run(partial(sort, **network), repeats, lambda r: r["lab"]["over_limit"])
            size = coded_bytes(report)
            # Its repair is measured at a rate that it is told, and its time when it must find one.
            told = uftp(programs, network, size, ["-R", "92000"])[1]
            lossless = lossless or told
            seconds = uftp(programs, network, size, ["-C", "tfmcc"])[0]
            row(
                f"{loss} loss", f"{report['bytes']['shuffle']['repair'] / size:.1%}",
                f"{report['lab']['over_limit']:.2f}", f"{told / lossless - 1:.1%}",
                f"{seconds / link_limit([(0, [1], size)], 'shared', 1e8):.2f}",
            )  # fmt: skip
        heading("No limit, MTU 1500", "netcdc", "netcdc, while mapping", "uftp")
        rates = []
        for staged in (True, False):
            run = partial(sort, 2 * 10**6, staged=staged)
            report = median_run(run, 2 * repeats + 1, lambda r: r["seconds"]["shuffle"])
            rates.append(coded_bytes(report) / report["seconds"]["shuffle"])
        rates.append(coded_bytes(report) / uftp(programs, {}, coded_bytes(report), ["-R", "-1"])[0])
        row("Payload to four receivers", *(f"{rate * 8 / 1e9:.2f} Gbit/s" for rate in rates))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("parts", nargs="*", default=["sorts", "multicast"])
    arguments = parser.parse_args()
    for part in arguments.parts:
        {"sorts": sorts, "multicast": multicast}[part](arguments.repeats)
