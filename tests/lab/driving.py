"""What the lab's tests share: opening labs, and driving traffic.py in them."""

import functools
import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import pytest

from harness import wait_for
from netcdc.config import Config
from netcdc.lab import SWITCH, Network, open_lab
from netcdc.lab.image import base_image

HERE = Path(__file__).parent
GROUP = "239.1.2.3"
FRAME = 1514  # A full datagram of traffic.py, with its UDP, IP and Ethernet headers.


def succeeds(*argv):
    return shutil.which(argv[0]) and not subprocess.run(argv, capture_output=True).returncode


needs_netns = pytest.mark.skipif(
    not succeeds("unshare", "--net", "--map-root-user", "true"), reason="no network namespaces"
)
needs_docker = pytest.mark.skipif(
    not succeeds("docker", "image", "inspect", base_image()),
    reason=f"needs a Docker engine that has {base_image()}, or NETCDC_BASE_IMAGE",
)


def network(workers=3, **options):
    return Network.from_config(Config.from_options(options), workers)


def netns_lab(workers=3, **options):
    return open_lab("netns", network(workers, **options))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def _argv(lab, function, arguments):
    return [*lab.python, str(HERE / "traffic.py"), function, json.dumps(arguments)]


def call(lab, host, function, **arguments):
    return json.loads(lab.run(host, _argv(lab, function, arguments)) or "null")


@contextmanager
def serving(lab, host, function, **arguments):
    """Gives a function that asks the program for its state."""
    argv = _argv(lab, function, arguments)
    with lab.spawn(host, argv, stdin=PIPE, stdout=PIPE, text=True) as program:
        assert json.loads(program.stdout.readline()) == "ready"
        yield functools.partial(_ask, program)


def _ask(program):
    print(file=program.stdin, flush=True)
    return json.loads(program.stdout.readline())


def heard(listener, at_least):
    wait_for(lambda: len(listener()["numbers"]) >= at_least)
    return listener()["numbers"]


def queues(lab):
    return json.loads(lab.run(SWITCH, ["tc", "-s", "-j", "qdisc"]))


def drain(lab):
    wait_for(lambda: not any(queue["qlen"] for queue in queues(lab)))


def wait_for_members(lab, count):
    """A kernel announces a join a few milliseconds after it, and only then does a switch know."""
    wait_for(lambda: lab.run(SWITCH, ["bridge", "mdb"]).count(" grp 239.") >= count)
