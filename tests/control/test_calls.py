"""Servers, and connections to them, with the bytes moved by hand."""

import asyncio
import importlib
import pkgutil
from typing import Any, get_args

import msgpack
import msgspec
import pytest
from msgspec import inspect

from in_memory import Events, join
from netcdc import control
from netcdc.control.connection import Connection, encode
from netcdc.control.exchanges import Drop, FinalSnapshot, Snapshot
from netcdc.control.joining import Clock, Echo, Sent
from netcdc.control.message import CALLS, Server
from netcdc.errors import InputError, RunError, WorkerLost
from netcdc.exchange.meter import Span
from netcdc.exchange.store import Kind
from netcdc.transport.tally import CONTROL, REPAIR, Tally

ECHO = Echo.served_by(lambda call: call.padding)


class Ends(Events):
    """`near` calls `server` through `far`."""

    def __init__(self, *handlers, piece=None):
        super().__init__()
        self.errors = []
        self.server = Server(self.errors.append, *handlers)
        self.near, self.far = Connection(Server(self.errors.append)), Connection(self.server)
        join(self, self.near, self.far, piece)


class Held:
    """Answers each Echo only when the test does."""

    def __init__(self):
        self.calls = {}
        self.handler = Echo.served_by(
            lambda call: self.calls.setdefault(call.padding, asyncio.Future())
        )


def raising(error, later=False):
    def answer(call):
        raise error

    async def answer_later(call):
        answer(call)

    return Clock.served_by(answer_later if later else answer)


@pytest.mark.parametrize("piece", [None, 1, 7], ids=["whole", "bytewise", "in pieces"])
async def test_calls_and_replies_arrive_in_order_with_their_types(piece):
    snapshot, told = Snapshot(1, [("a", "b", "c", 2**40)], 0.5, 3, {"map": Span(1, 2, 0.5)}), []
    ends = Ends(
        ECHO, FinalSnapshot.served_by(lambda _: snapshot), Drop.served_by(told.append), piece=piece
    )
    drops = [Drop(owner, [Kind.PARTS]) for owner in range(3)]
    for drop in drops:
        ends.near.tell(drop)
    asked = asyncio.gather(ends.near.ask(FinalSnapshot()), ends.near.ask(Echo(bytes(300))))
    answers = await ends.drive(asked)
    assert (answers, told) == ([snapshot, bytes(300)], drops)
    assert answers[0].spans["map"].busy == 0.5
    assert told[0].kinds[0] is Kind.PARTS


async def test_several_messages_in_one_read_with_the_start_of_another():
    told = []
    ends, data = Ends(Echo.served_by(told.append)), encode(Echo(b"ab")) * 3
    ends.far.data_received(data[:-1])
    assert len(told) == 2
    ends.far.data_received(data[-1:])
    assert told == [Echo(b"ab")] * 3


async def test_replies_find_their_calls_in_any_order():
    ends = Ends((held := Held()).handler)
    first, second = ends.near.ask(Echo(b"1")), ends.near.ask(Echo(b"2"))
    await ends.settle()
    held.calls[b"2"].set_result(b"two")
    assert (await ends.drive(second), first.done()) == (b"two", False)
    held.calls[b"1"].set_result(b"one")
    assert await ends.drive(first) == b"one"


@pytest.mark.parametrize("later", [False, True], ids=["at once", "later"])
@pytest.mark.parametrize(
    ("error", "kind", "text"),
    [
        (InputError("No file caf\udce9."), InputError, r"No file caf\\udce9"),
        (MemoryError(), RunError, "Out of memory"),
        (ZeroDivisionError(), RunError, "(?s)broke down.*Traceback.*ZeroDivisionError"),
    ],
    ids=["our own", "memory", "a bug"],
)
async def test_an_error_goes_to_whoever_asked_or_else_to_the_server(error, kind, text, later):
    ends = Ends(raising(error, later), ECHO)
    with pytest.raises(kind, match=text):
        await ends.drive(ends.near.ask(Clock()))
    assert not ends.errors
    ends.near.tell(Clock())
    await ends.settle()
    assert list(map(type, ends.errors)) == [kind]
    assert await ends.drive(ends.near.ask(Echo(b"alive"))) == b"alive"


@pytest.mark.parametrize(
    "handlers", [[], [Clock.served_by(lambda _: object())]], ids=["no handler", "unsendable"]
)
async def test_a_call_that_cannot_be_answered_raises_and_does_not_hang(handlers):
    ends = Ends(*handlers)
    with pytest.raises(RunError, match="broke down"):
        await ends.drive(ends.near.ask(Clock()))


@pytest.mark.parametrize("turns", [0, 1], ids=["as it is cancelled", "afterwards"])
async def test_the_reply_to_a_cancelled_call_is_dropped(turns):
    ends = Ends(ECHO)
    ends.near.ask(Echo(b"old")).cancel()
    for _ in range(turns):
        await asyncio.sleep(0)
    ends.near.data_received(msgpack.packb([-1, "", b"old"]))
    assert await ends.drive(ends.near.ask(Echo(b"new"))) == b"new"


async def test_removing_a_handler_stops_its_calls_and_no_others():
    held, clock = Held(), asyncio.Future()
    server = Server(pytest.fail, held.handler, Clock.served_by(lambda _: clock))
    stopped, other = server.ask(Echo(b"asked")), server.ask(Clock())
    server.tell(Echo(b"told"))
    server.remove([held.handler])
    clock.set_result(1.0)
    assert await other == 1.0
    assert all(each.cancelled() for each in (stopped, *held.calls.values()))
    with pytest.raises(RunError):
        await server.ask(Echo(b"again"))


@pytest.mark.parametrize("end", ["near", "far"])
async def test_once_either_end_closes_every_call_raises(end):
    ends = Ends(Held().handler)
    waiting = ends.near.ask(Echo(b""))
    await ends.settle()
    getattr(ends, end).drop()
    with pytest.raises(WorkerLost):
        await ends.drive(waiting)
    with pytest.raises(WorkerLost):
        await ends.drive(ends.near.ask(Clock()))


UNREADABLE = {
    "not msgpack": b"\xc1",
    "not an array": msgpack.packb(7),
    "too short": msgpack.packb([0, "clock"]),
    "no number": msgpack.packb(["one", "clock", []]),
    "an unknown call": msgpack.packb([0, "dance", []]),
    "a field of another type": msgpack.packb([0, "echo", [5]]),
    "a missing field": msgpack.packb([0, "echo", []]),
    "a reply of another type": msgpack.packb([-1, "", "noon"]),
}


@pytest.mark.parametrize("data", UNREADABLE.values(), ids=UNREADABLE)
async def test_an_unreadable_message_closes_the_connection(data):
    ends = Ends()
    waiting = ends.near.ask(Clock())
    ends.near.data_received(data + msgpack.packb([-1, "", 1.0]))
    assert ends.near.closed.done()
    assert isinstance(waiting.exception(), WorkerLost)


async def test_the_other_ends_latest_count_of_resent_bytes_is_added():
    ends, tally = Ends(), Tally()
    for resent in (100, 300):
        ends.near.tell(Sent(resent, 0))
    await ends.settle()
    ends.far.count_both_ways(tally)
    assert (tally[CONTROL, REPAIR], ends.errors) == (300, [])


def is_loose(kind):
    """Whether anything in a type is left open: Any, `object`, or a container without its items'."""

    def walk(node):
        if isinstance(node, inspect.AnyType | inspect.CustomType):
            return True
        if isinstance(node, msgspec.Struct):  # As every description of a type or a field is.
            return walk(msgspec.structs.astuple(node))
        return isinstance(node, tuple) and any(map(walk, node))

    return walk(inspect.type_info(kind))


def test_no_call_or_reply_is_loosely_typed():
    class Nested(msgspec.Struct):
        rows: list[tuple[int, dict[str, Any]]] | None

    assert all(map(is_loose, [Any, object, dict, list, Nested]))
    for module in pkgutil.iter_modules(control.__path__):
        importlib.import_module(f"{control.__name__}.{module.name}")
    assert {"hello", "runexchange", "map", "read"} <= CALLS.keys()
    for call in CALLS.values():
        [reply] = get_args(call.__orig_bases__[0])
        assert not is_loose(call), call
        assert not is_loose(reply), call
