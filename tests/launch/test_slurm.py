"""The batch script on a real Slurm, whose nodes are the hosts of a lab."""

import json
import os
import re
import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL

import pytest

from harness import read_output, wait_for
from lab.driving import netns_lab
from launch.cluster import is_real_root
from manual import PATH, ROOT, example
from netcdc.lab import Lab

DAEMONS = {name: shutil.which(name, path=f"{PATH}:/usr/sbin") for name in ("slurmctld", "slurmd")}
NODES = 7  # The controller and the user are on one more host.

pytestmark = [
    pytest.mark.skipif(not all(DAEMONS.values()), reason="no Slurm"),
    pytest.mark.skipif(not is_real_root(), reason="slurmd needs root"),
]

# No NodeName is a host's name.
SETTINGS = """
ClusterName=lab
SlurmctldHost={controller}({address})
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
NodeName=DEFAULT CPUs=8 RealMemory=16000
{nodes}
PartitionName=all Nodes=ALL Default=YES
"""

# Its reducer says that it has begun, and then waits to be let go.
WAITING_JOB = """
import os, time

def mapper(line):
    yield line, 1

def reducer(key, values):
    open("begun", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.05)
    yield key, sum(values)
"""


@dataclass
class Slurm:
    lab: Lab
    folder: Path

    def shell(self, script):
        variables = [f"SLURM_CONF={self.folder}/slurm.conf", f"HOME={self.folder}", f"PATH={PATH}"]
        enter = ["env", f"--chdir={self.folder}", *variables]
        return self.lab.run(NODES, [*enter, "bash", "-ec", script])

    def submit(self, script):
        return re.findall(r"Submitted batch job (\d+)", self.shell(script))

    def finish(self, job):
        """What the job printed. It must succeed at its first attempt."""

        def ended():
            state = self.shell(f"sleep 0.2; scontrol show job {job}")
            under_way = re.search("JobState=(PENDING|RUNNING|COMPLETING)", state)
            return state if not under_way or "Restarts=0" not in state else None

        state = wait_for(ended, seconds=90)
        printed = (self.folder / f"slurm-{job}.out").read_text()
        assert "JobState=COMPLETED" in state and "Restarts=0" in state, state + printed
        return printed


@pytest.fixture
def slurm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")  # Short, because it will hold Unix sockets.
    (folder / "deploy").symlink_to(ROOT / "deploy")
    with ExitStack() as daemons, netns_lab(NODES) as lab:  # The lab ends all that runs in it.
        nodes = (
            f"NodeName=slot{n} NodeHostname=host{n} NodeAddr={lab.address(n)}" for n in range(NODES)
        )
        (folder / "slurm.conf").write_text(
            SETTINGS.format(
                controller=os.uname().nodename.partition(".")[0],
                address=lab.address(NODES),
                folder=folder,
                nodes="\n".join(nodes),
            )
        )

        def start(host, daemon, *options):
            environment = {"SLURM_CONF": str(folder / "slurm.conf")}
            argv = [DAEMONS[daemon], "-D", *options]
            daemons.enter_context(lab.spawn(host, argv, env=environment, stderr=DEVNULL))

        start(NODES, "slurmctld")
        for node in range(NODES):
            start(node, "slurmd", "-N", f"slot{node}")
        slurm = Slurm(lab, folder)
        wait_for(
            lambda: slurm.shell("sinfo --noheader --Node --format=%T").split() == ["idle"] * NODES
        )
        yield slurm


def test_the_manuals_jobs_run_side_by_side_and_remove_their_tokens(slurm):
    (slurm.folder / "books").mkdir()
    (slurm.folder / "books/one.txt").write_text("word word\n")
    sort, count = slurm.submit(example("deploy.md", "Slurm", {"13": "3"}))
    assert "verified. 7 workers" in slurm.finish(sort)
    assert "verified. 3 workers" in slurm.finish(count)
    assert read_output(slurm.folder / "out") == b"word\t2\n"
    assert not list(slurm.folder.glob(".netcdc*"))


def test_the_job_outlives_a_node_that_fails_in_mid_run(slurm):
    (slurm.folder / "job.py").write_text(WAITING_JOB)
    (slurm.folder / "in").write_text("line\n" * 5)
    run = "job.py --input in --output out --replicas 2 --reducers 2 --lost-after 3s --report r.json"
    (job,) = slurm.submit(f"sbatch -N3 -n3 --nodelist 'slot[0-2]' deploy/slurm.sbatch {run}")
    wait_for((slurm.folder / "begun").exists, seconds=60)
    slurm.lab.partition([2])
    slurm.shell("scontrol update NodeName=slot2 State=DOWN Reason=failed")
    wait_for(lambda: "Lost worker" in (slurm.folder / f"slurm-{job}.out").read_text())
    (slurm.folder / "go").touch()
    assert "verified" in slurm.finish(job)
    assert read_output(slurm.folder / "out") == b'"line"\t5\n'
    workers = json.loads((slurm.folder / "r.json").read_text())["per_worker"]
    assert [row["address"] for row in workers if row["lost"]] == [slurm.lab.address(2)]
