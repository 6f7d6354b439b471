"""The control connection: calls and their replies, as msgpack over TLS.

A message is [number, name, value]. A call that is asked has a positive number, and one that is told
has zero. A reply has the negative of its call's number, and an error's class as its name if the
call failed.
"""

import asyncio
import itertools
from functools import partial
from typing import Any, TypeVar

import msgpack
import msgspec

from netcdc import errors
from netcdc.control.joining import Sent
from netcdc.control.message import CALLS, Call, Server, when_done
from netcdc.errors import NetcdcError, WorkerLost, as_utf8
from netcdc.transport import tcp
from netcdc.transport.guard import explain
from netcdc.transport.tally import CONTROL, FRAMING, HEADERS, REPAIR, Tally

MAX_MESSAGE_BYTES = 1 << 30

T = TypeVar("T")


def encode(call: Call[object], number: int = 0) -> bytes:
    return msgspec.msgpack.encode((number, call.name(), call))


def sent(statistics: tcp.Statistics) -> Sent:
    return Sent(statistics.resent, statistics.headers)


class Connection(tcp.Stream, asyncio.Protocol):
    """Either end. The other end's calls go to `server`.

    Once it has closed, every reply that is awaited raises WorkerLost. It closes itself at a message
    that it cannot read.
    """

    def __init__(self, server: Server) -> None:
        super().__init__()
        self.server = server
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.heard = 0  # Grows whenever anything arrives.
        self._far_end = Sent(0, 0)
        self._unpacker = msgpack.Unpacker(max_buffer_size=MAX_MESSAGE_BYTES, strict_map_key=False)
        self._numbers = itertools.count(1)
        self._waiting: dict[int, tuple[Call[Any], asyncio.Future[Any]]] = {}

    def tell(self, call: Call[object]) -> None:
        self.write(encode(call))

    def ask(self, call: Call[T]) -> asyncio.Future[T]:
        reply: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        if self.closed.done():
            reply.set_exception(WorkerLost())
            return reply
        number = next(self._numbers)
        self.write(encode(call, number))
        self._waiting[number] = call, reply
        reply.add_done_callback(lambda _: self._waiting.pop(number, None))
        return reply

    def count_both_ways(self, tally: Tally) -> None:
        """What was lost on its way here is known only from the other end's last `Sent`."""
        self.count(tally, CONTROL)
        statistics = self.statistics()
        tally[CONTROL, FRAMING] += statistics.received
        tally[CONTROL, REPAIR] += self._far_end.resent
        tally[CONTROL, HEADERS] += max(statistics.received_headers, self._far_end.headers)

    def drop(self) -> None:
        self.transport.abort()
        self._end()

    def data_received(self, data: bytes) -> None:
        self.heard += 1
        try:
            self._unpacker.feed(data)
            for number, name, value in self._unpacker:
                if number < 0:
                    self._take_reply(-number, name, value)
                else:
                    self._take_call(number, msgspec.convert(value, CALLS[name]))
        except (ValueError, TypeError, LookupError, msgpack.UnpackException, msgspec.MsgspecError):
            self.drop()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._end()

    def _take_call(self, number: int, call: Call[object]) -> None:
        if isinstance(call, Sent):
            self._far_end = call
        elif number:
            answer, refuse = partial(self._reply, number), partial(self._refuse, number)
            when_done(self.server.ask(call), answer, refuse)
        else:
            self.server.tell(call)

    def _reply(self, number: int, value: object) -> None:
        try:
            self.write(msgspec.msgpack.encode((-number, "", value)))
        except Exception as error:  # Left unanswered, the call would hang the run.
            self._refuse(number, explain(error))

    def _refuse(self, number: int, error: NetcdcError) -> None:
        self.write(msgspec.msgpack.encode((-number, type(error).__name__, as_utf8(str(error)))))

    def _take_reply(self, number: int, error: str, value: Any) -> None:
        if number not in self._waiting:  # Its caller has given up.
            return
        call, reply = self._waiting[number]
        if reply.done():
            return
        if error:
            reply.set_exception(errors.rebuild(error, value))
        else:
            reply.set_result(call.read_reply(value))

    def _end(self) -> None:
        if not self.closed.done():
            self.closed.set_result(None)
        for _, reply in self._waiting.values():
            if not reply.done():
                reply.set_exception(WorkerLost())
