"""--hosts against a real sshd on each host of a lab."""

import json
import os
import shlex
import signal
import sys
from collections import Counter
from functools import partial

import pytest

import netcdc
from harness import wait_for
from lab.driving import needs_netns
from launch import exercise
from launch.cluster import HOSTS, agents, finish, report_of, ssh_cluster, stuck_runs
from manual import example

pytestmark = needs_netns

SORT = ("run", "terasort", "--records", 2000, "--json")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ssh_cluster(tmp_path_factory.mktemp("ssh")) as cluster:
        yield cluster


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_the_manuals_first_run(cluster):
    printed = cluster.shell(example("deploy.md", "ssh"))
    assert "3 joined" in printed and "Runs can work." in printed
    assert "verified. 7 workers" in printed


def test_the_manuals_run_on_files_that_the_hosts_hold(cluster, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/a.txt").write_text("to be or\n")
    (tmp_path / "logs/b.txt").write_text("not to be\n")
    cluster.shell(example("input.md", "Files on the workers", {"/data": tmp_path}))
    parts = tmp_path.glob("counts/worker-*/part-*")
    lines = {line for part in parts for line in part.read_text().splitlines()}
    assert lines == {"to\t2", "be\t2", "or\t1", "not\t1"}


def test_workers_spread_within_slots_and_keep_replicas_apart(cluster):
    noisy = script(cluster.folder / "my $python", f'printf motd; exec {sys.executable} "$@"')
    hosts = f"a slots=9\nroot@10.77.0.2:2\nbehind python='~/{noisy.name}'\nbehind\n"
    report = report_of(cluster.run(hosts, *SORT, "--design", "pg:2,2", "--verify", "full"))
    where = [row["address"] for row in report["per_worker"]]
    assert Counter(where) == {"10.77.0.1": 3, "10.77.0.2": 2, "10.77.0.3": 2}
    assert all(len({where[w] for w in file}) > 1 for file in report["placement"]["files"])
    assert report["transport"] == "multicast"
    assert report["network"]["rejected_connections"] == 0
    assert not agents(cluster.folder)


def test_a_host_behind_a_jump_host_finds_the_address_that_works(cluster):
    for line in ("link add spare type veth", "address add 10.88.0.1/24 dev spare"):
        cluster.lab.run(HOSTS, ["ip", *line.split()])
    cluster.lab.run(2, ["ip", "route", "add", "10.88.0.1", "via", "10.77.0.4"])
    with cluster.firewall(HOSTS, "ip daddr 10.77.0.4 ip saddr 10.77.0.3 reject"):
        assert report_of(cluster.run("behind", *SORT, "--workers", 1))["verified"]
        done = cluster.run("behind", *SORT, "--workers", 1, "--listen", "10.77.0.4:7000")
    assert done.returncode == 1
    assert "on behind: Cannot reach the coordinator at 10.77.0.4:7000" in done.stderr
    assert "--listen" in done.stderr


def test_more_hosts_than_a_jump_host_lets_log_in_at_once(cluster):
    tally = cluster.folder / "tally"
    idle = script(cluster.folder / "idle", f"echo >>{tally}; exec cat")
    hosts = "".join(f"behind{n} python={idle}\n" for n in range(16))
    with cluster.start(hosts, *SORT, "--scheme", "classic", "--workers", 16) as launcher:
        wait_for(lambda: launcher.poll() or (tally.exists() and tally.stat().st_size == 16))
        launcher.send_signal(signal.SIGINT)
        assert "Interrupted" in finish(launcher).stderr


@pytest.mark.parametrize(
    ("line", "said", "remedy"),
    [
        ("b port=23", "Connection refused", "runs sshd"),
        ("locked", "Permission denied", "ssh-add"),
        ("stranger", "Host key verification failed", "logging in once"),
        ("b python=/no/python", "/no/python: not found", "python=PATH"),
        ("b python=~/bare", "No module named 'netcdc'", "Install netcdc"),
        ("b python=~/older", "has netcdc 0.0.1", "same version"),
        ("b python=~/released", "has netcdc 0.2.0", "same version"),
    ],
)
def test_a_bad_host_is_named_with_its_own_words_and_a_remedy(cluster, line, said, remedy):
    script(cluster.folder / "bare", f'exec {sys.executable} -I -S "$@"')
    older = "import netcdc; netcdc.__version__ = '0.0.1'; import netcdc.launch.agent as a; a.main()"
    script(cluster.folder / "older", f'exec {sys.executable} -uc "{older}"')
    ready = 'netcdc-ready [["0.2.0", "3.11.7", "b", 7, null, "5e", {}], "00"]'
    script(cluster.folder / "released", f"echo '{ready}'; exec cat")
    done = cluster.run(line, *SORT, "--workers", 1)
    assert done.returncode == 1
    for words in (f"workers on {line.split()[0]}: ", said, remedy):
        assert words in done.stderr


def test_too_few_slots_are_refused_before_any_login(tmp_path):
    (tmp_path / "hosts").write_text("a slots=2\nb\n")
    with pytest.raises(netcdc.InputError, match=r"needs 7 workers.* add up to 3"):
        netcdc.run("terasort", records=10, design="pg:2,2", hosts=tmp_path / "hosts")


def test_nothing_remains_after_signals_to_launchers(cluster, tmp_path):
    (cluster.folder / "hosts").write_text("a:2\nbehind")
    with stuck_runs(tmp_path, partial(cluster.start, None)) as send_signals:
        workers = [p for p in agents(cluster.folder) if p.cmdline()[0] == sys.executable]
        assert len(workers) >= 9
        assert all(p.environ()["PYTHONHASHSEED"] == "0" for p in workers)
        send_signals()
        wait_for(lambda: not agents(cluster.folder), seconds=15)


def test_a_cluster_outlasts_jobs_that_fail(cluster, tmp_path):
    (tmp_path / "hosts").write_text("a\nb\nbehind\n")
    script = [sys.executable, exercise.__file__, tmp_path, json.dumps({"hosts": "hosts"})]
    cluster.shell(shlex.join(map(str, script)))
    assert not agents(cluster.folder)


def test_a_kept_dataset_is_found_by_hosts_that_come_in_another_order(cluster, tmp_path):
    """Each worker has a disk of its own, which its Python mounts as `data`."""
    (tmp_path / "in.txt").write_text("".join(f"word{n % 50}\n" for n in range(5000)))
    for disk in "123":
        (tmp_path / f"disk{disk}").mkdir()
        mount = f'mount --bind {tmp_path}/disk{disk} {tmp_path}/data && exec "$0" "$@"'
        command = f"exec unshare --mount sh -c '{mount}' {sys.executable}"
        script(tmp_path / f"python{disk}", f'{command} "$@"')
    (tmp_path / "data").mkdir()

    def count(disks, *options):
        hosts = "".join(
            f"{h} python={tmp_path}/python{d}\n" for h, d in zip("abc", disks, strict=True)
        )
        job = "run", "wordcount", "--dataset", tmp_path / "data", "--json"
        report = report_of(cluster.run(hosts, *job, *options))
        return report, [disks[int(row["address"][-1]) - 1] for row in report["per_worker"]]

    first, seats = count("123", "--input", tmp_path / "in.txt", "--replicas", 2)
    second, seats_again = count("231")
    assert not os.listdir(tmp_path / "data")
    assert seats_again == seats and second["parts"] == first["parts"]
    assert second["bytes"]["placement"] == second["dataset"]["restored_slices"] == 0
