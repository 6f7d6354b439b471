"""What a Cluster must get through, whoever starts its workers. As a script: FOLDER OPTIONS."""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

import netcdc

JOB = """
import pathlib, time

def mapper(line):
    yield line, 1

def reducer(key, values, trouble: str = "", begun: str = ""):
    assert trouble != "fail", "asked to fail"
    if trouble == "hang":
        pathlib.Path(begun).touch()
        time.sleep(100)
    yield key, sum(values)
"""


def _interrupt_at(path, thread):
    while not path.exists():
        time.sleep(0.02)
    signal.pthread_kill(thread, signal.SIGINT)


def exercise(folder, **options):
    """Returns the process ids of the workers."""
    job, begun = folder / "job.py", folder / "begun"
    job.write_text(JOB)
    (folder / "in.txt").write_text("".join(f"word{n % 50}\n" for n in range(5000)))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's & leaves it ignored.

    def count():
        result = cluster.run(job, input=words)
        assert dict(result.pairs()) == {f"word{n}": 100 for n in range(50)}
        assert not result.report["bytes"]["placement"] and not result.report["lost_workers"]
        return [row["pid"] for row in result.report["per_worker"]]

    with netcdc.Cluster(workers=3, **options) as cluster:
        words = cluster.place(folder / "in.txt", replicas=2)
        assert words.report["bytes"]["placement"] > (folder / "in.txt").stat().st_size
        pids = count()
        assert count() == pids
        with pytest.raises(netcdc.JobError, match="asked to fail"):
            cluster.run(job, input=words, param={"trouble": "fail"})
        arguments = begun, threading.get_ident()
        threading.Thread(target=_interrupt_at, args=arguments, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            cluster.run(job, input=words, param={"trouble": "hang", "begun": str(begun)})
        assert count() == pids
    return pids


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    exercise(Path.cwd(), **json.loads(sys.argv[2]))
