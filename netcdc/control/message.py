"""A call is a typed message whose class also names the type of its reply.

class Clock(Call[float]): ...

server = Server(Clock.served_by(lambda call: time.monotonic()))  # On a worker.
seconds = await connection.ask(Clock())  # On the coordinator. mypy checks both ends.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar, get_args

import msgspec

from netcdc.errors import NetcdcError
from netcdc.transport.guard import explain

R = TypeVar("R", covariant=True)
T = TypeVar("T")

CALLS: dict[str, type["Call[object]"]] = {}  # By their names on the wire.


class Record(msgspec.Struct, array_like=True):
    """It travels as the array of its fields."""


class Handler(NamedTuple):
    kind: type["Call[object]"]
    answer: Callable[[Any], object]


class Call(Record, Generic[R]):
    """A call that is told, and not asked, gets no reply."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        assert cls.name() not in CALLS
        CALLS[cls.name()] = cls

    @classmethod
    def name(cls) -> str:
        return cls.__name__.lower()

    @classmethod
    def read_reply(cls, value: object) -> R:
        [kind] = get_args(vars(cls)["__orig_bases__"][0])
        reply: R = msgspec.convert(value, kind)
        return reply

    @classmethod
    def served_by(cls, answer: Callable[[Self], R | Awaitable[R]]) -> Handler:
        return Handler(cls, answer)


class Peer(Protocol):
    """Whoever serves calls: a Server in this process, or a Connection to one."""

    def ask(self, call: Call[T]) -> asyncio.Future[T]: ...

    def tell(self, call: Call[object]) -> None: ...


class Server:
    """Starts calls in the order in which they come. Those that wait may end in any order.

    Every error is a NetcdcError. That of a call which was told goes to `on_error`.
    """

    def __init__(self, on_error: Callable[[NetcdcError], None], *handlers: Handler) -> None:
        self._on_error = on_error
        self._handlers: dict[type[Call[object]], Handler] = {}
        self._under_way: dict[asyncio.Future[Any], Handler] = {}
        self.add(handlers)

    def add(self, handlers: Iterable[Handler]) -> None:
        self._handlers.update({handler.kind: handler for handler in handlers})

    def remove(self, handlers: Collection[Handler]) -> None:
        self.cancel(handlers)
        for handler in handlers:
            del self._handlers[handler.kind]

    def cancel(self, handlers: Collection[Handler]) -> None:
        """Their calls that are under way are never answered."""
        for work, handler in self._under_way.items():
            if handler in handlers:
                work.cancel()

    def ask(self, call: Call[T]) -> asyncio.Future[T]:
        reply: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

        def settle(work: asyncio.Future[Any]) -> None:
            del self._under_way[work]
            if work.cancelled():
                reply.cancel()
            elif (error := work.exception()) and not reply.done():
                reply.set_exception(explain(error))
            elif not reply.done():
                reply.set_result(work.result())

        try:
            handler = self._handlers[type(call)]
            answer = handler.answer(call)
        except Exception as error:
            reply.set_exception(explain(error))
            return reply
        if inspect.isawaitable(answer):
            work = asyncio.ensure_future(answer)
            self._under_way[work] = handler
            work.add_done_callback(settle)
        else:
            reply.set_result(answer)
        return reply

    def tell(self, call: Call[object]) -> None:
        when_done(self.ask(call), lambda _: None, self._on_error)


def when_done(
    reply: asyncio.Future[T],
    on_result: Callable[[T], None],
    on_error: Callable[[NetcdcError], None],
) -> None:
    """At once if the reply is there, which saves a turn of the loop. A cancelled one is dropped."""

    def hand_on(_: object) -> None:
        if reply.cancelled():
            return
        if error := reply.exception():
            on_error(explain(error))
        else:
            on_result(reply.result())

    if reply.done():
        hand_on(reply)
    else:
        reply.add_done_callback(hand_on)
