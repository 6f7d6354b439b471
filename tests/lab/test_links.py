"""What the network does to traffic. A limit is tested from below: nothing arrives too early."""

import shutil
import subprocess
import time
from contextlib import ExitStack

import pytest

from harness import wait_for
from lab.driving import (
    FRAME,
    GROUP,
    call,
    drain,
    heard,
    needs_netns,
    netns_lab,
    queues,
    serving,
    wait_for_members,
)
from netcdc.config import TOPOLOGIES
from netcdc.errors import InputError
from netcdc.lab import Counts

pytestmark = needs_netns


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("options", [{}, {"rate": "1G"}, {"rate": "1G", "delay": "1ms"}], ids=str)
def test_a_batch_arrives_whole_and_is_counted_once_as_ethernet_frames(topology, options):
    with netns_lab(topology=topology, **options) as lab, serving(lab, 1, "listen") as listener:
        assert lab.count() == Counts(0, 0, 0, 0)
        call(lab, 0, "send", targets=[lab.address(1), GROUP], batches=2, batch=40)
        assert heard(listener, 80) == [*range(40), *range(80, 120)]
        assert listener()["largest"] == 40 * 1472
        assert lab.count() == Counts(160 * FRAME, 160, 0, 0)


@pytest.mark.parametrize(
    ("options", "senders", "receivers", "frames_on_busiest_link"),
    [
        ({"topology": "shared", "rate": "4mbit"}, [0, 1], [2, 3], 160),
        ({"topology": "uplink", "rate": "2mbit"}, [0], [2, 3], 80),
        ({"topology": "switched", "rate": "2mbit"}, [0], [2, 3], 80),
        ({"topology": "switched", "rate": "2mbit"}, [0, 1], [2], 80),
        ({"rate": "1G", "links": {0: {"rate": "2mbit"}}}, [0], [2, 3], 80),
        ({"rate": "1G", "links": {2: {"rate": "2mbit"}}}, [0, 1], [2], 80),
    ],
    ids=str,
)
def test_the_busiest_link_keeps_to_its_rate(options, senders, receivers, frames_on_busiest_link):
    with netns_lab(queue="1MB", **options) as lab, ExitStack() as stack:
        listeners = [stack.enter_context(serving(lab, host, "listen")) for host in receivers]
        start = time.monotonic()
        for host in senders:
            call(lab, host, "send", targets=[lab.address(h) for h in receivers], batch=40)
        for listener in listeners:
            heard(listener, 40 * len(senders))
        rate = min(link.rate for link in (lab.network.medium, *lab.network.links) if link.rate)
        assert time.monotonic() - start > (frames_on_busiest_link - 3) * FRAME * 8 / rate


def test_uplink_limits_each_sender_apart_and_no_receiver():
    with netns_lab(topology="uplink", rate="1G") as lab, serving(lab, 2, "listen"):
        call(lab, 0, "send", targets=[lab.address(2)], batch=3)
        call(lab, 1, "send", targets=[lab.address(2)], batch=5)
        drain(lab)
        limited = [queue["packets"] for queue in queues(lab) if queue["kind"] == "tbf"]
        assert sorted(limited) == [0, 0, 3, 5]


@pytest.mark.parametrize(
    "options",
    [
        {"topology": "shared", "rate": "10mbit"},
        {"topology": "uplink", "rate": "100mbit"},
        {"topology": "switched", "rate": "1G", "links": {1: {"rate": "10mbit"}}},
    ],
    ids=str,
)
def test_a_shallow_queue_drops_part_of_a_batch_and_the_count_says_how_much(options):
    with netns_lab(queue="30kB", **options) as lab, serving(lab, 1, "listen") as listener:
        call(lab, 0, "send", targets=[lab.address(1)], batches=5, batch=40)
        drain(lab)
        counts = lab.count()
        assert counts.bytes == 200 * FRAME
        assert 0 < counts.drops <= 200 - 19
        assert len(heard(listener, 200 - counts.drops)) == 200 - counts.drops
        assert counts.dropped_bytes == counts.drops * FRAME


def test_each_receiver_loses_single_packets_by_itself_after_they_are_counted():
    with netns_lab(loss="20%", links={2: {"loss": "0%"}}) as lab, ExitStack() as stack:
        listeners = [stack.enter_context(serving(lab, h, "listen", groups=[GROUP])) for h in (1, 3)]
        spared = stack.enter_context(serving(lab, 2, "listen", groups=[GROUP]))
        for sent in range(80, 1041, 80):  # In steps, for machines with small socket buffers.
            call(lab, 0, "send", targets=[GROUP], batches=2, batch=40)
            heard(spared, sent)
        first, second = (listener()["numbers"] for listener in listeners)
        # The kernel's dice take no seed. These bounds are six standard deviations wide.
        assert 755 < len(first) < 910 and 755 < len(second) < 910
        assert first != second
        assert len({first.count(number) for number in range(40)}) > 1  # Not a batch at a time.
        assert 0 <= lab.count().bytes - 1040 * FRAME < 1000  # The rest is the joins.
        assert lab.count().drops == 0


def test_loss_takes_tcp_packets_too():
    with netns_lab(links={1: {"loss": "100%"}}) as lab:
        connect = "import socket, sys; socket.create_connection((sys.argv[1], 1), 0.3)"
        argv = [*lab.python, "-c", connect, lab.address(1)]
        assert b"timed out" in lab.spawn(0, argv, stderr=subprocess.PIPE).communicate()[1]


@pytest.mark.parametrize("size", [10, 100_000])
def test_a_round_trip_takes_both_hosts_delays(size):
    with netns_lab(delay="10ms", links={1: {"delay": "30ms"}}) as lab, serving(lab, 1, "echo"):
        assert min(call(lab, 0, "round_trips", target=lab.address(1), size=size, times=3)) > 0.04


def test_a_switch_delivers_thousands_of_groups_to_their_members_only():
    groups = [f"239.1.{n // 250}.{n % 250 + 1}" for n in range(4200)]
    with netns_lab(8, topology="switched", rate="1G") as lab, ExitStack() as stack:
        listeners = [
            stack.enter_context(serving(lab, host + 1, "listen", groups=groups[host::7]))
            for host in range(7)
        ]
        wait_for_members(lab, 4200)
        call(lab, 0, "send", targets=groups[::10])
        for host, listener in enumerate(listeners):
            assert heard(listener, 60) == [n for n in range(420) if n * 10 % 7 == host]
        (outsider,) = (q for q in queues(lab) if q["dev"] == "host8" and q.get("root"))
        assert outsider["bytes"] < 420 * FRAME / 4  # Only the others' joins.


def test_a_partition_cuts_both_ways_until_it_is_healed():
    with netns_lab() as lab, ExitStack() as stack:
        listeners = [
            stack.enter_context(serving(lab, h, "listen", groups=[GROUP])) for h in range(4)
        ]
        lab.partition([0, 1])
        call(lab, 0, "send", targets=[GROUP], batch=1)
        call(lab, 2, "send", targets=[GROUP], batch=2)
        heard(listeners[1], 1), heard(listeners[3], 2)
        lab.heal()
        call(lab, 0, "send", targets=[GROUP], batch=3)
        assert heard(listeners[1], 4) == [0, 0, 1, 2]
        assert heard(listeners[3], 5) == [0, 1, 0, 1, 2]


@pytest.mark.skipif(not shutil.which("tcpdump"), reason="no tcpdump")
def test_a_capture_holds_each_frame_once_at_its_real_size(tmp_path):
    path = tmp_path / "medium.pcap"
    with netns_lab(rate="1G") as lab, serving(lab, 1, "listen") as listener:
        with lab.capture(path):
            call(lab, 0, "send", targets=[GROUP, lab.address(1)], batch=40)
            wait_for(lambda: listener()["numbers"])
        with pytest.raises(InputError, match="Cannot write the capture"), lab.capture(tmp_path):
            pass
    read = subprocess.run(["tcpdump", "-enr", "-"], input=path.read_bytes(), capture_output=True)
    lines = read.stdout.decode().splitlines()
    assert len(lines) == 80
    assert all("length 1514: 10.77.0.1." in line for line in lines)
    assert sum(f"> {GROUP}.9000" in line for line in lines) == 40
