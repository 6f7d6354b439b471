"""Runs on lab networks: the ledger against the kernel, and networks as they are."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import netcdc
from harness import (
    cli,
    filter_at,
    narrow_port,
    read_output,
    require_lab,
    run_in_lab,
    set_sysctl,
    sorted_bytes,
    write_records,
)
from lab.driving import needs_docker
from netcdc.lab import SWITCH, open_lab
from netcdc.launch.lab import coordinator as lab_launcher
from netcdc.report import wire_total

MULTICAST = "ip daddr 239.0.0.0/8"
CHECKED = {"records": 20_000, "verify": "full"}
LONG = CHECKED | {"records": 100_000}  # For a run that must outlast something.


def served_over_tcp(report):
    return {row["receiver"] for row in report["network"]["over_tcp"]}


@pytest.mark.parametrize(
    ("topology", "transport", "loss"),
    [  # Every pair of settings is there.
        ("shared", "multicast", "2%"),
        ("shared", "fanout", "0%"),
        ("uplink", "multicast", "0%"),
        ("uplink", "fanout", "2%"),
        ("switched", "multicast", "2%"),
        ("switched", "fanout", "0%"),
    ],
)
def test_the_kernel_and_the_ledger_agree(tmp_path, topology, transport, loss):
    records = write_records(tmp_path / "in", 40_000)
    network = {"topology": topology, "rate": "500mbit", "transport": transport, "loss": loss}
    report = run_in_lab(
        "terasort", input=tmp_path / "in", output=tmp_path / "out", design="ag:2,2", **network
    )
    assert report["bytes"]["kernel"] == pytest.approx(wire_total(report), rel=0.02)
    assert report["transport"] == transport
    assert loss == "0%" or report["bytes"]["shuffle"]["repair"] > 0
    assert read_output(tmp_path / "out") == sorted_bytes(records)


@needs_docker
@pytest.mark.timeout(600)  # It may have to build the image.
@pytest.mark.parametrize("transport", ["multicast", "fanout"])
def test_a_run_in_containers(tmp_path, transport):
    records = write_records(tmp_path / "in", 40_000)
    network = {"lab": "docker", "rate": "500mbit", "loss": "1%", "transport": transport}
    result = netcdc.run("terasort", input=tmp_path / "in", design="ag:2,2", **network)
    assert result.report["bytes"]["kernel"] == pytest.approx(wire_total(result.report), rel=0.02)
    assert b"".join(result.outputs) == sorted_bytes(records)


def test_building_an_image_is_no_part_of_a_runs_seconds(monkeypatch):
    require_lab()
    building = 2

    def prepare_image(image):
        if not image:
            time.sleep(building)
        return "built"

    def open_stand_in(kind, network, paths, image):
        prepare_image(image)
        return open_lab("netns", network)

    monkeypatch.setattr(lab_launcher, "prepare_image", prepare_image)
    monkeypatch.setattr(lab_launcher, "open_lab", open_stand_in)
    began = time.monotonic()
    seconds = netcdc.run("terasort", records=10, workers=2, lab="docker").report["seconds"]
    assert 0 < seconds["start"] < seconds["total"] <= time.monotonic() - began - building


def test_the_ledger_holds_what_workers_send_again_on_their_control_connections():
    def map(data, context):
        return [data] * context.setting.functions

    def reduce(pieces, context):
        context.note = bytes(300_000)
        return pieces

    def rounds(sample, setting):
        yield netcdc.Round(map, reduce, last=True)

    job = netcdc.Job("notes", netcdc.Records(1), rounds, lambda a, b, s: np.ones(b - a, np.uint8))
    links = {"coordinator": {"loss": "10%"}}
    report = run_in_lab(job, records=10, scheme="classic", workers=4, links=links)
    assert report["bytes"]["control"] > 4 * 300_000
    assert report["bytes"]["kernel"] == pytest.approx(wire_total(report), rel=0.02)


def test_coding_halves_the_bytes_that_the_kernel_counts():
    require_lab()
    kernel = {
        scheme: netcdc.run("terasort", records=5e5, scheme=scheme, lab="netns", fetch=False).report[
            "bytes"
        ]["kernel"]
        for scheme in ("design", "uncoded-multicast", "uncoded-unicast")
    }
    assert kernel["design"] <= 0.51 * kernel["uncoded-multicast"]
    assert kernel["design"] <= 0.26 * kernel["uncoded-unicast"]


def test_a_capture_holds_no_input_text(tmp_path):
    require_lab()
    (tmp_path / "in").write_text("confidential words on every line\n" * 20_000)
    arguments = "run wordcount --input in --output out --lab netns --rate 1G --pcap run.pcap --json"
    done = cli(*arguments.split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["lab"]["link_limit"] > 0
    assert b"confidential\t20000\n" in read_output(tmp_path / "out")
    capture = (tmp_path / "run.pcap").read_bytes()
    assert len(capture) > (tmp_path / "in").stat().st_size
    assert b"confidential" not in capture


def test_thirty_percent_loss():
    def lose(lab):
        for host in range(7):
            filter_at(lab, host, "meta l4proto udp numgen random mod 100 < 30")

    report = run_in_lab("terasort", before=lose, records=30_000, verify="full")
    counts = report["bytes"]["shuffle"]
    assert report["lost_workers"] == []
    assert 0.3 < counts["repair"] / counts["payload"] < 1.2


def test_a_receiver_stopped_for_three_seconds():
    def pause(lab, workers):
        workers[2].send_signal(signal.SIGSTOP)
        time.sleep(3)
        workers[2].send_signal(signal.SIGCONT)

    report = run_in_lab("terasort", rate="100mbit", waves=4, fault=pause, done=1, **LONG)
    assert report["seconds"]["job"] > 2.9
    assert (report["transport"], report["lost_workers"]) == ("multicast", [])
    assert report["bytes"]["shuffle"]["repair"] < 0.05 * report["bytes"]["shuffle"]["payload"]


def test_a_worker_that_multicast_does_not_reach_is_served_over_tcp():
    report = run_in_lab("terasort", before=lambda lab: filter_at(lab, 4, MULTICAST), **CHECKED)
    assert (report["transport"], served_over_tcp(report)) == ("mixed", {4})
    assert "does not reach" in report["transport_reason"]
    counts = report["bytes"]["shuffle"]
    assert counts["copies"] / counts["payload"] == pytest.approx(12 / 21, rel=0.1)


def test_multicast_that_was_asked_for_is_never_replaced():
    with pytest.raises(netcdc.NetworkError, match=r"to worker 4 .*--transport auto"):
        blocked = {"before": lambda lab: filter_at(lab, 4, MULTICAST), "transport": "multicast"}
        run_in_lab("terasort", records=100, **blocked)


def test_multicast_stops_in_mid_run():
    def cut(lab, workers):
        filter_at(lab, 4, MULTICAST)

    report = run_in_lab("terasort", rate="30mbit", waves=8, fault=cut, done=1, **LONG)
    assert (report["transport"], served_over_tcp(report)) == ("mixed", {4})
    assert "stopped reaching" in report["transport_reason"]


def test_multicast_that_is_much_slower_than_unicast():
    def slow_lane(lab):
        commands = """
            qdisc replace dev port4 root handle 1: htb default 1
            class add dev port4 parent 1: classid 1:1 htb rate 10gbit quantum 60000
            class add dev port4 parent 1: classid 1:2 htb rate 1mbit
            filter add dev port4 parent 1: protocol ip u32 match ip dst 239.0.0.0/8 flowid 1:2
        """
        lab.run(SWITCH, ["tc", "-batch", "-"], commands.strip())

    report = run_in_lab("terasort", before=slow_lane, topology="switched", rate="1G", **LONG)
    assert (report["transport"], served_over_tcp(report)) == ("mixed", {4})
    assert "slower than unicast" in report["transport_reason"]


def test_a_host_with_a_smaller_mtu_sets_the_size_for_all():
    def shrink(lab):
        lab.run(3, ["ip", "link", "set", "eth0", "mtu", "1200"])

    report = run_in_lab("terasort", before=shrink, **CHECKED)
    assert (report["transport"], report["network"]["mtu"]) == ("multicast", 1200)


def test_a_path_that_silently_drops_large_datagrams():
    def narrow(lab):
        filter_at(lab, 3, "meta l4proto udp ip length > 1300")

    # The filter sees a batch as one packet, so single probes pass where the data still cannot.
    assert served_over_tcp(run_in_lab("terasort", before=narrow, **CHECKED)) == {3}


@pytest.mark.parametrize(("host", "transport"), [(3, "auto"), (7, "fanout")])
def test_a_switch_port_with_a_smaller_mtu_sets_the_size_for_all(host, transport):
    options = {"before": lambda lab: narrow_port(lab, host, 1280), "transport": transport}
    report = run_in_lab("terasort", **options, **CHECKED)
    assert (report["lost_workers"], served_over_tcp(report)) == ([], set())
    assert 1280 <= report["network"]["mtu"] <= 1284  # A port leaves room for a VLAN tag.


def test_a_narrow_port_on_a_network_that_carries_no_udp():
    def narrow(lab):
        narrow_port(lab, 3, 1280)
        filter_at(lab, 3, "meta l4proto udp")

    report = run_in_lab("terasort", before=narrow, transport="fanout", **CHECKED)
    assert (report["lost_workers"], report["network"]["mtu"]) == ([], 1280)


def test_a_port_too_narrow_for_the_control_connection_is_named_with_a_remedy_that_works():
    options = {"before": lambda lab: narrow_port(lab, 3, 1000), "lost_after": "2s", **CHECKED}
    with pytest.raises(netcdc.NetworkError, match=r"worker 3 .*MTU.* --mtu 100\d") as failure:
        run_in_lab("terasort", **options)
    report = run_in_lab("terasort", mtu=str(failure.value).split()[-1].rstrip("."), **options)
    assert (report["transport"], report["lost_workers"]) == ("multicast", [])


def test_a_failure_to_join_a_group_is_quoted_with_its_sysctl():
    def forbid(lab):
        set_sysctl(lab, 4, "net.ipv4.igmp_max_memberships", 0)

    cause = "No buffer space available.*net.ipv4.igmp_max_memberships"
    with pytest.raises(netcdc.NetworkError, match=f"to worker 4 .*{cause}"):
        run_in_lab("terasort", records=100, before=forbid, transport="multicast")


def test_a_failure_to_send_is_quoted():
    def forbid(lab):
        chain = f"chain out {{ type filter hook output priority 0; {MULTICAST} drop; }}"
        lab.run(4, ["nft", "-f", "-"], f"table ip test {{ {chain}; }}\n")

    report = run_in_lab("terasort", before=forbid, **CHECKED)
    assert {row["sender"] for row in report["network"]["over_tcp"]} == {4}
    assert "Operation not permitted (see the sender's firewall)" in report["transport_reason"]


def test_a_path_that_starts_to_drop_large_datagrams():
    def narrow(lab, workers):
        filter_at(lab, 3, "meta l4proto udp ip length > 1300")

    report = run_in_lab("terasort", rate="30mbit", waves=8, fault=narrow, done=1, **LONG)
    assert served_over_tcp(report) == {3}


def test_a_second_interface_with_the_multicast_route_is_not_used():
    def decoy(lab):
        commands = """
            link add decoy type veth peer name nowhere
            address add 10.78.0.1/24 dev decoy
            link set decoy up
            link set nowhere up
            route add 239.0.0.0/8 dev decoy
        """
        for host in (0, 1):
            lab.run(host, ["ip", "-batch", "-"], commands.strip())

    assert run_in_lab("terasort", before=decoy, **CHECKED)["transport"] == "multicast"


def test_a_firewall_that_opens_only_a_range_of_ports():
    def firewall(lab):
        for host in range(7):
            filter_at(lab, host, "meta l4proto { tcp, udp } th dport != 7100-7101 th sport != 7000")

    report = run_in_lab("terasort", before=firewall, ports="7100-7101", **CHECKED)
    assert report["transport"] == "multicast"


def test_strangers_and_false_datagrams_are_counted_and_change_nothing():
    strangers = []

    def prepare(lab):
        script = Path(__file__).with_name("stranger.py")
        targets = [f"{lab.address(0)}:7100", f"{lab.address(7)}:7000"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        strangers.append(lab.spawn(1, [sys.executable, str(script), *targets], **pipes))
        assert strangers[0].stdout.readline() == b"ready\n"

    def harass(lab, workers):
        with strangers[0] as stranger:
            stranger.stdin.write(b"\n")
            stranger.stdout.readline()
            workers[3].send_signal(signal.SIGSTOP)  # The run must outlast the false connections.
        workers[3].send_signal(signal.SIGCONT)

    options = {"rate": "20mbit", "ports": "7100-7101", "lost_after": "60s"}
    report = run_in_lab("terasort", before=prepare, fault=harass, **options, **LONG)
    assert strangers[0].returncode == 0
    assert report["lost_workers"] == []
    assert report["network"]["rejected_datagrams"] >= 100
    assert report["network"]["rejected_connections"] >= 2 * (300 - 256)
    assert report["bytes"]["shuffle"]["repair"] > 0
