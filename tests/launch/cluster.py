"""A lab whose hosts run sshd, with keys and settings of its own."""

import getpass
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest

from harness import NETCDC, wait_for
from lab.driving import netns_lab
from manual import PATH, example
from netcdc.lab import Lab

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
HOSTS = 3
MARK = "NETCDC_TEST_MARK"

# Its reducer says that it has begun, and then sleeps while holding Python's lock.
STUCK_JOB = """
import ctypes, pathlib

def mapper(line):
    yield line, 1

def reducer(key, values):
    pathlib.Path(key).touch()
    yield key, ctypes.PyDLL(None).sleep(100)
"""


def is_real_root():
    return os.geteuid() == 0 and "4294967295" in Path("/proc/self/uid_map").read_text()


@contextmanager
def stuck_runs(folder, start):
    """A stuck run for each signal, side by side to share the wait. Gives a call that sends them."""
    (folder / "stuck.py").write_text(STUCK_JOB)
    with ExitStack() as stack:
        launchers = {}
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            (folder / number.name).write_text(f"{folder / number.name}.begun\n")
            job = [folder / "stuck.py", "--input", folder / number.name, "--workers", "3"]
            launchers[number] = stack.enter_context(start("run", *job))
            stack.callback(launchers[number].kill)
        wait_for(lambda: len(list(folder.glob("*.begun"))) == len(launchers))
        yield lambda: [launcher.send_signal(number) for number, launcher in launchers.items()]


def agents(mark):
    """The living processes that were started as agents, or forked from one, under this mark."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "environ"])
        if (process.info["environ"] or {}).get(MARK) == str(mark)
        and "netcdc.launch.agent" in " ".join(process.info["cmdline"] or [])
    ]


def finish(process):
    output, errors = process.communicate(timeout=60)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def report_of(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@dataclass
class Cluster:
    lab: Lab
    folder: Path

    @contextmanager
    def start(self, hosts, *arguments):
        """Start netcdc on the coordinator's host, with `hosts` or else the last host file."""
        if hosts:
            (self.folder / "hosts").write_text(hosts)
        argv = [*NETCDC, *map(str, arguments), "--hosts", str(self.folder / "hosts")]
        env = {"PATH": f"{self.folder}:{os.environ['PATH']}", MARK: str(self.folder)}
        with self.lab.spawn(HOSTS, argv, env=env, stdout=PIPE, stderr=PIPE, text=True) as launcher:
            try:
                yield launcher
            finally:
                launcher.kill()

    def run(self, hosts, *arguments):
        with self.start(hosts, *arguments) as launcher:
            return finish(launcher)

    def shell(self, script):
        """What a script printed on the coordinator's host, beside the manual's hosts.txt."""
        hosts = example("deploy.md", "ssh", {"me@": f"{getpass.getuser()}@"}, language="text")
        (self.folder / "hosts.txt").write_text(hosts)
        enter = ["env", f"--chdir={self.folder}", f"PATH={self.folder}:{PATH}"]
        return self.lab.run(HOSTS, [*enter, "bash", "-ec", script])

    @contextmanager
    def firewall(self, host, rule):
        chain = f"chain arriving {{ type filter hook input priority 0; {rule}; }}"
        self.lab.run(host, ["nft", "-f", "-"], f"table ip test {{\n{chain}\n}}\n")
        try:
            yield
        finally:
            self.lab.run(host, ["nft", "delete table ip test"])


def _write_settings(folder):
    for name in ("host_key", "key", "wrong_key"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / name], check=True)
    (folder / "venv").symlink_to(sys.prefix)
    (folder / "known").write_text("* " + (folder / "host_key.pub").read_text())
    (folder / "sshd_config").write_text(f"""
        HostKey {folder}/host_key
        AuthorizedKeysFile {folder}/key.pub
        KexAlgorithms curve25519-sha256
        PidFile none
        StrictModes no
        PermitUserRC no
        MaxStartups 10
        SetEnv HOME={folder} {MARK}={folder}
    """)
    (folder / "ssh_config").write_text(f"""
        Host locked
            IdentityFile {folder}/wrong_key
        Host stranger
            UserKnownHostsFile /dev/null
        Host a node1 locked stranger
            HostName 10.77.0.1
        Host b node2
            HostName 10.77.0.2
        Host c node3 behind*
            HostName 10.77.0.3
        Host behind*
            ProxyJump a
        Host * !locked
            IdentityFile {folder}/key
        Host *
            User {getpass.getuser()}
            IdentitiesOnly yes
            IdentityAgent none
            UserKnownHostsFile {folder}/known
            GlobalKnownHostsFile /dev/null
    """)
    (folder / "ssh").write_text(
        f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/ssh_config "$@"'
    )
    (folder / "ssh").chmod(0o755)


@contextmanager
def ssh_cluster(folder):
    if not (SSHD and shutil.which("ssh")):
        pytest.skip("no ssh and sshd")
    if not is_real_root():
        pytest.skip("sshd cannot drop privileges in a user namespace")
    _write_settings(folder)
    # sshd wants /run/sshd, which is made where only it can see it.
    script = 'mount -t tmpfs none /run && mkdir /run/sshd && exec "$0" -D -e -f "$1"'
    argv = ["unshare", "--mount", "sh", "-c", script, SSHD, str(folder / "sshd_config")]
    with ExitStack() as servers, netns_lab(HOSTS) as lab:
        for host in range(HOSTS):
            server = servers.enter_context(lab.spawn(host, argv, stderr=PIPE, text=True))
            assert "Server listening" in server.stderr.readline()
        yield Cluster(lab, folder)
