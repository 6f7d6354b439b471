"""The formats on the wire, against the msgpack library and against hostile bytes."""

import asyncio
from contextlib import suppress
from unittest.mock import Mock

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netcdc.control.connection import Connection, encode
from netcdc.control.joining import Clock, Sent
from netcdc.control.message import Server
from netcdc.errors import NetcdcError
from netcdc.protocol import frames, repair
from netcdc.protocol.datagrams import Geometry
from netcdc.protocol.feedback import ChannelStatus, ReceiverReport, ReportReader, ReportWriter
from netcdc.protocol.frames import Frame, Malformed, read_frame
from netcdc.protocol.receiver import MAX_PARTIAL, Receiver
from netcdc.protocol.sender import Sender

KEY, GEOMETRY = bytes(range(32)), Geometry.for_mtu(1500)


def datagrams_of(payload, key=KEY, node=0):
    sender = Sender(node, key, GEOMETRY)
    sender.add_channel(0, [1])
    sender.submit(0, list(frames.cut(0, 0, 7, memoryview(payload), GEOMETRY.payload)))
    data = bytes(sender.next_burst(0.0).data)
    return [data[at : at + GEOMETRY.datagram] for at in range(0, len(data), GEOMETRY.datagram)]


def listening(channels=1):
    receiver = Receiver(1, KEY, GEOMETRY)
    receiver.credits[0] = 1
    for channel in range(channels):
        receiver.add_channel(0, channel, 0)
    return receiver


def feed(receiver, datagram):
    found = receiver.receive(0, np.frombuffer(datagram, np.uint8), len(datagram), 0.0)
    return [bytes(frame.payload) for frame in found]


def test_a_frame_is_plain_msgpack():
    frame = Frame(3, 70_000, 9, 2**33, 2**34, memoryview(b"payload"))
    data = frame.header() + b"payload"
    assert msgpack.unpackb(data) == [3, 70_000, 9, 2**33, 2**34, b"payload"]
    assert read_frame(memoryview(data + b"more")) == frame
    assert all(read_frame(memoryview(data[:cut])) is None for cut in range(len(data)))


def test_datagrams_are_msgpack_fit_the_mtu_and_hide_the_payload():
    datagrams = datagrams_of(b"secret words " * 300)
    assert len(datagrams) == 3
    for datagram in datagrams:
        assert isinstance(msgpack.unpackb(datagram), msgpack.ExtType)
        assert len(datagram) <= 1500 - 28
        assert b"secret" not in datagram


@pytest.mark.parametrize("forger", [{"key": bytes(32)}, {"node": 2}], ids=["run", "sender"])
def test_a_frame_opens_only_under_its_own_key(forger):
    assert feed(listening(), datagrams_of(b"hello")[0]) == [b"hello"]
    receiver = listening()
    assert feed(receiver, datagrams_of(b"hello", **forger)[0]) == []
    assert receiver.rejected == 1


def test_a_report_opens_once_and_only_at_its_addressee():
    report = ReceiverReport(1000, 5, [ChannelStatus(1, 2, None, 4, [])])
    [datagram] = ReportWriter(KEY, 1).write(0, report)
    reader = ReportReader(KEY, 0, 1)
    assert reader.read(datagram) == report
    for refusing in (reader, ReportReader(KEY, 2, 1)):
        with pytest.raises(Malformed):
            refusing.read(datagram)


def test_sequence_numbers_outgrow_their_field():
    sender, receiver, first = Sender(0, KEY, GEOMETRY), listening(), 2**16 - 1
    for sequence in range(first):
        receiver.accept(0, Frame(0, sequence, 0, 0, 1, memoryview(b"x")))
    sender.add_channel(0, [1])
    sender.submit(0, list(frames.cut(0, first, 7, memoryview(b"abc"), 1)))
    datagrams = [bytes(sender.next_burst(0.0).data) for _ in range(3)]
    twice = [payload for datagram in datagrams * 2 for payload in feed(receiver, datagram)]
    assert (twice, receiver.rejected) == ([b"a", b"b", b"c"], 0)


def test_false_headers_take_bounded_memory():
    receiver, datagram = listening(20), bytearray(datagrams_of(bytes(5000))[0])
    for channel in range(20):
        for sequence in range(300):
            datagram[7:9], datagram[11:13] = channel.to_bytes(2), sequence.to_bytes(2)
            feed(receiver, bytes(datagram))
    assert len(receiver._partial) == MAX_PARTIAL
    assert receiver.rejected == 20 * (300 - 256)


@given(st.lists(st.integers(0, 2**44 - 1), min_size=1, max_size=6))
def test_each_repair_mends_at_most_one_loss_a_receiver_and_all_are_mended(lacking):
    masks = repair.combine(lacking)
    for lost in lacking:
        assert all((mask & lost).bit_count() <= 1 for mask in masks)
        assert sum(mask & lost for mask in masks) == lost


def mutations(original):
    edits = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 255)), min_size=1, max_size=4)

    def mutate(edits, length):
        data = bytearray(original)
        for position, byte in edits:
            data[position % len(data)] = byte
        return bytes(data[:length])

    return st.builds(mutate, edits, st.integers(1, 2 * len(original))) | st.binary(min_size=1)


@settings(max_examples=400)
@given(st.lists(mutations(datagrams_of(b"hello")[0]), max_size=4))
def test_fuzzed_datagrams_deliver_the_true_frame_or_nothing(datagrams):
    receiver = listening()
    delivered = [payload for datagram in datagrams for payload in feed(receiver, datagram)]
    assert delivered in ([], [b"hello"])
    assert all(len(report) < 548 for _, _, report in receiver.reports(lambda: 0.0))


@settings(max_examples=400)
@given(mutations(Frame(0, 0, 0, 0, 5, memoryview(b"hello")).header() + b"hello"))
def test_fuzzed_frames_stay_inside_their_message(data):
    with suppress(Malformed):
        frame = read_frame(memoryview(data))
        assert frame is None or frame.offset + len(frame.payload) <= frame.total


REPORT = ReceiverReport(1000, 5, [ChannelStatus(1, 2, 3, 4, [[1, 6]])])


@settings(max_examples=400)
@given(mutations(next(ReportWriter(KEY, 1).write(0, REPORT))))
def test_fuzzed_reports_are_true_or_refused(data):
    with suppress(Malformed):
        assert ReportReader(KEY, 0, 1).read(data) == REPORT


@settings(max_examples=400)
@given(mutations(msgpack.packb((-1, "", 1.5)) + encode(Sent(1, 2))))
def test_fuzzed_control_messages_never_leave_a_request_hanging(data):
    async def talk():
        control = Connection(Server(on_error=Mock()))
        control.transport = Mock(is_closing=lambda: False)
        reply = control.ask(Clock())
        control.data_received(data)
        control.connection_lost(None)
        assert reply.done()
        assert isinstance(reply.exception(), NetcdcError | None)

    asyncio.run(talk())
