"""The namespace lab's life: who can start one, what a program in it gets, and how it ends."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from subprocess import PIPE

import msgspec
import pytest

import netcdc
from harness import cli, wait_for
from lab.driving import FRAME, call, is_running, needs_netns, netns_lab, succeeds
from manual import example, shell
from netcdc.errors import NetworkError
from netcdc.lab import tools

pytestmark = needs_netns

# Uses every part of a lab, leaves a daemon in it, and waits to be killed.
OWNER = """
import json, os, sys
from netcdc.config import Config
from netcdc.lab import Network, open_lab

config = Config.from_options({"rate": "1G", "loss": "1%", "delay": "1ms"})
with open_lab("netns", Network.from_config(config, 2)) as lab:
    with lab.capture(os.devnull):
        lab.run(0, ["bash", "-c", "printf 12345678 >/dev/udp/$0/9", lab.address(1)])
    lab.partition([0])
    daemon = int(lab.run(1, ["sh", "-c", "setsid sleep 60 >/dev/null 2>&1 & echo $!"]))
    pids = [lab.switch_pid, daemon, lab.spawn(0, ["sleep", "60"], start_new_session=True).pid]
    os.write(1, json.dumps([pids, lab.count().bytes]).encode() + b"\\n")
    sys.stdin.read()
"""


def kill_an_owner(python, **options):
    argv = [*python, "-c", OWNER]
    with subprocess.Popen(argv, stdin=PIPE, stdout=PIPE, process_group=0, **options) as owner:
        pids, sent = json.loads(owner.stdout.readline())
        assert sent >= 8 + 42
        assert all(map(is_running, pids))
        os.killpg(owner.pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, pids)))


def test_nothing_outlives_a_killed_owner():
    kill_an_owner([sys.executable])


def test_an_ordinary_user_gets_the_same_lab():
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    check = f"import sys; assert sys.version_info[:2] == {sys.version_info[:2]}"
    pythons = [p for p in (sys.executable, "/usr/bin/python3") if succeeds(*nobody, p, "-c", check)]
    if not pythons:
        pytest.skip("cannot run Python as another user")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for package in (netcdc, msgspec):
            shutil.copytree(Path(package.__file__).parent, Path(folder, package.__name__))
        environment = {"PATH": "/usr/bin:/bin", "PYTHONPATH": folder}
        kill_an_owner([*nobody, pythons[-1]], env=environment, cwd=folder)


def test_a_program_keeps_its_pid_and_gets_its_secret_from_no_command_line():
    script = 'echo $$ "$SECRET"; read line; echo "$line"; exec sleep 60'
    with netns_lab() as lab:
        program = lab.spawn(3, ["sh", "-c", script], env={"SECRET": "s3"}, stdin=PIPE, stdout=PIPE)
        assert program.stdout.readline() == b"%d s3\n" % program.pid
        assert "s3" not in program.args
        os.write(program.stdin.fileno(), b"hello\n")
        assert program.stdout.readline() == b"hello\n"
    with program:
        assert program.wait() == -signal.SIGKILL


def test_a_host_has_one_interface_and_no_way_out():
    with netns_lab() as lab:
        _, eth0 = json.loads(lab.run(2, ["ip", "-j", "address"]))
        assert eth0["mtu"] == 1500
        assert [address["local"] for address in eth0["addr_info"]] == [lab.address(2)]
        routes = json.loads(lab.run(2, ["ip", "-j", "route"]))
        assert {route["dst"] for route in routes} == {"10.77.0.0/16", "224.0.0.0/4"}


def test_two_labs_do_not_hear_each_other():
    with netns_lab(30) as first:
        with netns_lab() as second:
            call(second, 0, "send", targets=["239.1.2.3"])
            assert second.count().bytes == FRAME
        call(first, 30, "send", targets=["239.1.2.3"], batch=2)
        assert first.count().bytes == 2 * FRAME


def test_a_missing_tool_names_its_package(monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    monkeypatch.setattr(tools, "_SYSTEM_FOLDERS", [])
    with pytest.raises(NetworkError, match=r"program nft\. Install nftables"):
        tools.find("nft")


def test_a_failing_tool_gives_no_lab(tmp_path, monkeypatch):
    (tmp_path / "tc").write_text("#!/bin/sh\necho 'Specified qdisc kind is unknown.' >&2; exit 1")
    (tmp_path / "tc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(NetworkError, match=r"kind is unknown.*modprobe"), netns_lab(rate="1G"):
        pass


@pytest.mark.parametrize(
    ("limit", "become", "remedy"),
    [
        ("user", "unshare --map-user=1000 --map-group=1000", "Allow them"),
        ("net", "", "user.max_net_namespaces"),
    ],
)
def test_namespaces_turned_off_give_the_remedy(limit, become, remedy, tmp_path):
    # The limit is set in a user namespace of this test's own, and `become` uses up what it allows.
    script = f'echo 1 >/proc/sys/user/max_{limit}_namespaces && exec {become} "$@"'
    argv = ["unshare", "--map-root-user", "sh", "-c", script, "sh", sys.executable, "-m", "netcdc"]
    environment = {**os.environ, "XDG_STATE_HOME": str(tmp_path)}
    up = subprocess.run([*argv, "lab", "up"], capture_output=True, text=True, env=environment)
    assert up.returncode == 1
    assert remedy in up.stderr and "Traceback" not in up.stderr


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    yield tmp_path / "netcdc"
    cli("lab", "down")


def test_a_standing_lab_lasts_from_up_to_down(state, tmp_path):
    config = tmp_path / "lab.yaml"
    config.write_text("workers: 5\n" + example("lab.md", "One slow host", {" 3:": " 1:"}, "yaml"))
    up = cli("lab", "up", config, "--workers", 2)
    assert up.stdout == "0\t10.77.0.1\n1\t10.77.0.2\ncoordinator\t10.77.0.3\n"
    again = cli("lab", "up")
    assert again.returncode == 2 and "already up" in again.stderr

    assert "rate 10Mbit" in cli("lab", "exec", "switch", "--", "tc", "qdisc").stdout
    script = "cat >/dev/udp/239.1.2.3/9; sleep 60 >/dev/null 2>&1 & echo $!; exit 7"
    ran = cli("lab", "exec", "Coordinator", "--", "bash", "-c", script, input="12345678")
    assert ran.returncode == 7
    assert json.loads(cli("lab", "count").stdout)["bytes"] == 8 + 42
    assert "no host '2'" in cli("lab", "exec", 2, "--", "true").stderr

    assert cli("lab", "down").returncode == 0
    assert not is_running(int(ran.stdout))
    assert not list(state.iterdir())
    gone = cli("lab", "exec", 0, "--", "true")
    assert gone.returncode == 2 and "No lab named 'default'" in gone.stderr


@pytest.mark.skipif(not shutil.which("iperf3"), reason="no iperf3")
def test_the_manuals_standing_lab(state):
    # A reader types more slowly than iperf3 starts to listen.
    wait = "--daemon; netcdc lab exec 0 -- sh -c 'until ss -ltn | grep -q 5201; do sleep .05; done'"
    printed = shell(example("lab.md", "A standing lab", {"--daemon": wait}))
    assert json.loads(printed.splitlines()[-1])["bytes"] > 1_000_000
    assert not list(state.iterdir())


def test_a_standing_lab_that_was_killed_counts_as_down(state):
    cli("lab", "up", "--workers", 1)
    (described,) = (json.loads(path.read_text()) for path in state.iterdir())
    os.kill(described["pid"], signal.SIGKILL)
    wait_for(lambda: not is_running(described["lab"]["switch_pid"]))
    assert "No lab named" in cli("lab", "down").stderr
    assert not list(state.iterdir())
