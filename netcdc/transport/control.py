"""The control connection: msgpack requests, replies and notices over TLS.

A message is [number, name, value]. A request has a positive number, and its reply has the negative
of it, with an error's class as the name if it failed. A notice has the number zero.
"""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any

import msgpack

from netcdc import errors
from netcdc.errors import WorkerLost
from netcdc.transport.tally import CONTROL, FRAMING, HEADERS, REPAIR, Tally
from netcdc.transport.tcp import Connection, Statistics

MAX_MESSAGE_BYTES = 1 << 30
_SENT = "sent"

Handler = Callable[["Control", int, str, Any], None]


class Control(Connection, asyncio.Protocol):
    """`handle(control, number, name, value)` gets each request and notice."""

    def __init__(self, handle: Handler) -> None:
        super().__init__()
        self.handle = handle
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.heard = 0  # Grows whenever anything arrives.
        self._far_resent = self._far_headers = 0
        self._unpacker = msgpack.Unpacker(max_buffer_size=MAX_MESSAGE_BYTES, strict_map_key=False)
        self._numbers = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Any]] = {}

    def tell(self, name: str, value: Any = None) -> None:
        self.write(msgpack.packb((0, name, value)))

    def ask(self, name: str, value: Any = None) -> asyncio.Future[Any]:
        """The reply, or WorkerLost once the connection has closed."""
        reply = asyncio.get_running_loop().create_future()
        if self.closed.done():
            reply.set_exception(WorkerLost())
        else:
            number = next(self._numbers)
            self._waiting[number] = reply
            self.write(msgpack.packb((number, name, value)))
        return reply

    def reply(self, number: int, value: Any) -> None:
        self.write(msgpack.packb((-number, "", value)))

    def refuse(self, number: int, error: errors.NetcdcError) -> None:
        self.write(msgpack.packb((-number, type(error).__name__, printable(str(error)))))

    def count_both_ways(self, tally: Tally) -> None:
        """What was lost on its way here is known only from the other end's `sent_notice`."""
        self.count(tally, CONTROL)
        statistics = self.statistics()
        tally[CONTROL, FRAMING] += statistics.received
        tally[CONTROL, REPAIR] += self._far_resent
        tally[CONTROL, HEADERS] += max(statistics.received_headers, self._far_headers)

    def drop(self) -> None:
        self.transport.abort()
        self._end()

    def data_received(self, data: bytes) -> None:
        self.heard += 1
        try:
            self._unpacker.feed(data)
            for number, name, value in self._unpacker:
                if name == _SENT:
                    self._far_resent, self._far_headers = map(int, value)
                elif number >= 0:
                    self.handle(self, number, name, value)
                elif not (reply := self._waiting.pop(-number)).done():
                    if name:
                        reply.set_exception(errors.rebuild(name, value))
                    else:
                        reply.set_result(value)
        except (ValueError, TypeError, LookupError, msgpack.UnpackException):
            self.drop()  # Nothing more from this peer can be understood.

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._end()

    def _end(self) -> None:
        if not self.closed.done():
            self.closed.set_result(None)
        waiting, self._waiting = self._waiting, {}
        for reply in waiting.values():
            if not reply.done():
                reply.set_exception(WorkerLost())


def sent_notice(statistics: Statistics) -> bytes:
    """Tells the other end of the bytes that it cannot count for itself."""
    return bytes(msgpack.packb((0, _SENT, (statistics.resent, statistics.headers))))


def printable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8, and msgpack's strings must be."""
    return text.encode(errors="backslashreplace").decode()
