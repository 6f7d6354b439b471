import socket
import time

import numpy as np
import pytest

from netcdc.config import Config
from netcdc.launch.start import listen
from netcdc.transport import sockets, udp

SO_NO_CHECK = 11


@pytest.mark.skipif(not sockets.LINUX, reason="only Linux segments batches")
def test_a_batch_goes_one_datagram_at_a_time_once_the_offload_fails():
    with (
        sockets.bound(socket.SOCK_DGRAM, "127.0.0.1", None) as receiver,
        sockets.bound(socket.SOCK_DGRAM, "127.0.0.1", None) as sock,
    ):
        batches = udp.BatchSocket(sock, 4)
        sock.setsockopt(socket.SOL_SOCKET, SO_NO_CHECK, 1)  # The kernel then refuses to segment.
        assert not batches.send(memoryview(b"aaaabbbbcc"), receiver.getsockname())
        assert not batches.segments
        arrived = [bytes(batch) for _, batch, _, _ in udp.drain(receiver, np.empty(99, np.uint8))]
    assert arrived == [b"aaaa", b"bbbb", b"cc"]


def test_a_pause_between_reading_the_clocks_never_makes_an_arrival_early(monkeypatch):
    wall_clock = time.time
    with udp.prepare(sockets.bound(socket.SOCK_DGRAM, "127.0.0.1", None), 1 << 16) as sock:
        before = time.monotonic()
        sock.sendto(b"a", sock.getsockname())
        monkeypatch.setattr(time, "time", lambda: time.sleep(0.1) or wall_clock())
        ((*_, arrived),) = udp.drain(sock, np.empty(99, np.uint8))
    assert arrived > before - 0.01


@pytest.mark.parametrize(
    ("name", "host"), [("head", "0.0.0.0"), ("localhost", "127.0.1.1"), ("127.0.1.1", "127.0.1.1")]
)
def test_a_machine_name_that_means_loopback_still_lets_peers_in(monkeypatch, name, host):
    monkeypatch.setattr(socket, "gethostbyname", lambda _: "127.0.1.1")
    with listen(Config.from_options({"listen": f"{name}:0"})) as listener:
        assert listener.getsockname()[0] == host
