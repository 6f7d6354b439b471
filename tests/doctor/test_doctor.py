"""`netcdc doctor` on this machine, and on a lab with known faults."""

import json
import os
import re

import pytest

from harness import cli, narrow_port, set_sysctl
from lab.driving import needs_netns
from launch.cluster import ssh_cluster
from manual import example
from netcdc.doctor import Finding
from netcdc.views.doctor import show_findings

pytestmark = needs_netns


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ssh_cluster(tmp_path_factory.mktemp("doctor")) as cluster:
        yield cluster


def problems(done, check):
    findings = json.loads(done.stdout)["findings"]
    assert all(bool(each["remedy"]) == (each["status"] != "ok") for each in findings)
    assert check in {each["check"] for each in findings}
    return [each for each in findings if each["check"] == check and each["status"] != "ok"]


def test_this_machine_with_no_docker_engine_and_no_spill_folder(tmp_path):
    (tmp_path / "docker").write_text("#!/bin/sh\necho no engine here >&2; exit 1\n")
    (tmp_path / "docker").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = cli("doctor", "--json", "--spill", tmp_path / "absent", env=environment)
    assert done.returncode == 1
    assert "absent" in problems(done, "spill")[0]["detail"]
    assert problems(done, "Docker lab")[0]["detail"].endswith(": no engine here.")
    for check in ("workers", "platforms", "multicast", "MTU", "netns lab"):
        assert not problems(done, check)


def test_the_manuals_checks(cluster):
    workers = "export NETCDC_TOKEN=$(netcdc token); netcdc worker 10.77.0.4:7000 --processes 7 &\n"
    printed = cluster.shell(workers + example("deploy.md", "netcdc doctor") + "wait $!")
    assert re.findall(r"(\d) joined", printed) == ["3", "3", "7"]
    assert printed.count("Runs can work.") == 3


def test_a_host_without_multicast_and_one_with_a_small_mtu_only_warn(cluster):
    cluster.lab.run(0, ["ip", "link", "set", "eth0", "mtu", "1400"])
    with cluster.firewall(1, "ip daddr 224.0.0.0/4 drop"):
        done = cluster.run("a\nb\nc", "doctor", "--json", "--socket-buffer", "1GiB")
    cluster.lab.run(0, ["ip", "link", "set", "eth0", "mtu", "1500"])
    assert done.returncode == 0
    (deaf,) = problems(done, "multicast")
    receiver, senders = deaf["detail"].split(", from ")
    assert "10.77.0.2" in receiver
    assert all(name in senders for name in ("10.77.0.1", "10.77.0.3", "the coordinator"))
    assert "1,400" in problems(done, "MTU")[0]["detail"]
    assert "rmem_max" in problems(done, "buffers")[0]["remedy"]


def test_a_narrow_switch_port_and_a_limit_on_groups_are_named(tmp_path):
    with ssh_cluster(tmp_path) as cluster:
        narrow_port(cluster.lab, 1, 1280)
        stalled = cluster.run("b", "doctor", "--json", "--join-timeout", "2s")
        for port in ("sport", "dport"):  # Small packets for ssh alone.
            rule = f"tcp {port} 22 tcp option maxseg size set 1200"
            chain = f"chain {port}s {{ type filter hook output priority 0; {rule}; }}"
            for host in cluster.lab.network.hosts:
                cluster.lab.run(host, ["nft", "-f", "-"], f"table ip clamp {{ {chain}; }}\n")
        set_sysctl(cluster.lab, 2, "net.ipv4.igmp_max_memberships", 0)
        done = cluster.run("a\nb\nc", "doctor", "--json")
    assert "MTU" in problems(stalled, "workers")[0]["detail"]
    assert done.returncode == 0
    assert re.search(r"--mtu 128\d", problems(done, "MTU")[0]["remedy"])
    (deaf,) = problems(done, "multicast")
    assert "No buffer space" in deaf["detail"] and "igmp_max_memberships" in deaf["remedy"]


def test_a_host_that_its_peers_cannot_reach_fails(cluster):
    with cluster.firewall(1, "ip saddr { 10.77.0.1, 10.77.0.3 } reject"):
        done = cluster.run("a\nb\nc", "doctor", "--json")
    assert done.returncode == 1
    assert "10.77.0.2" in problems(done, "workers")[0]["detail"]


def test_each_host_that_cannot_start_has_its_own_finding(cluster):
    done = cluster.run("b port=23\nc port=23", "doctor", "--json")
    assert done.returncode == 1
    for name, finding in zip("bc", problems(done, "workers"), strict=True):
        assert f"on {name}: " in finding["detail"] and "refused" in finding["detail"]
        assert f"`ssh {name} true`" in finding["remedy"]


def test_listen_needs_a_number_of_workers():
    done = cli("doctor", "--listen", "127.0.0.1:7000")
    assert done.returncode == 2 and "--workers" in done.stderr


def test_a_hosts_words_cannot_steer_the_terminal():
    text = show_findings([Finding("workers", "failed", "one\n\x1b[2Jtwo", "Mend it.")])
    assert "\x1b" not in text and "Remedy: Mend it." in text and "cannot work" in text
