"""What a run needs from its launcher in a lab. The runs themselves are tested in tests/runs."""

import platform
from pathlib import Path

import pytest

import netcdc
from lab.driving import needs_docker, needs_netns
from manual import example, shell

# The launcher loads it, and then the coordinator, which looks for callers while it is still busy.
SLOW_TO_LOAD = """
import os, pathlib, sys, time

if sys.argv[0].endswith("coordinator_main.py"):
    time.sleep(0.5)
    devices = pathlib.Path("/proc/self/net/dev").read_text()
    pathlib.Path(__file__).with_name("heard").write_text(devices.split("eth0:")[1].split()[0])

def mapper(line):
    yield "net", os.readlink("/proc/self/ns/net")

def reducer(key, values):
    yield key, len(set(values))
"""


@needs_netns
def test_the_manuals_first_run():
    printed = shell(example("lab.md", "The network lab"))
    assert "verified." in printed and "Kernel's count" in printed


@needs_netns
def test_workers_have_hosts_of_their_own_and_call_only_once_the_coordinator_is_ready(tmp_path):
    (tmp_path / "job.py").write_text(SLOW_TO_LOAD)
    options = {"input": __file__, "workers": 3, "replicas": 1, "reducers": 1}
    result = netcdc.run(tmp_path / "job.py", lab="netns", **options)
    assert dict(result.pairs()) == {"net": 3}
    addresses = [row["address"] for row in result.report["per_worker"]]
    assert addresses == ["10.77.0.1", "10.77.0.2", "10.77.0.3"]
    assert (tmp_path / "heard").read_text() == "0"


@needs_netns
def test_bytecode_is_not_run_by_another_python(monkeypatch):
    monkeypatch.setattr(platform, "python_version", lambda: "3.99.0")
    job = {"mapper": lambda line: [], "reducer": lambda key, values: []}
    with pytest.raises(netcdc.InputError, match=r"not 3\.99\.0.*NETCDC_BASE_IMAGE"):
        netcdc.run(job, input=__file__, workers=2, lab="netns")


@needs_docker
@pytest.mark.timeout(600)  # It may have to build the image.
def test_containers_follow_relative_paths_and_links(tmp_path, monkeypatch):
    for name in ("a [b]/in", "a [b]/out", "a [b]/jobs", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a [b]")
    Path("in/1.txt").write_text("to\nbe\nto\n")
    (tmp_path / "elsewhere/count.py").write_text(
        "def mapper(line): yield line, 1\ndef reducer(key, values): yield key, sum(values)\n"
    )
    Path("jobs/count.py").symlink_to(tmp_path / "elsewhere/count.py")
    netcdc.run("jobs/count.py", local_input="in/*.txt", local_output="out", workers=1, lab="docker")
    lines = Path("out/worker-000/part-00000").read_text().splitlines()
    assert sorted(lines) == ['"be"\t1', '"to"\t2']
