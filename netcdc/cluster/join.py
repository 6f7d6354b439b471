"""Where workers join, until there are enough."""

import asyncio
import socket
from dataclasses import dataclass

from netcdc.control.connection import Connection
from netcdc.control.joining import Dismiss, Heartbeat, Hello, Welcome
from netcdc.control.message import Server
from netcdc.errors import NetworkError, as_utf8
from netcdc.transport import mtu, tcp
from netcdc.transport.identity import TOKEN_VARIABLE, tls_context
from netcdc.transport.tally import Tally

_FAREWELL_SECONDS = 1.0


@dataclass(eq=False)
class Member:
    """A worker's process, whichever seat it has."""

    hello: Hello
    connection: Connection
    host: str
    dialled: str  # The coordinator's address, as this worker reached it.
    heartbeat: Connection | None = None
    lost: str | None = None  # Why it was given up.
    clock_offset: float = 0.0  # What to take from its clock.

    @property
    def heard(self) -> int:
        return self.connection.heard + (self.heartbeat.heard if self.heartbeat else 0)

    def dismiss(self, error: str | None) -> None:
        self.connection.tell(Dismiss(error and as_utf8(error)))


class Joining:
    """Accepts `size` workers, and has their control connections until it is closed."""

    def __init__(self, listener: socket.socket, token: str, size: int, welcome: Welcome) -> None:
        self._size, self._welcome = size, welcome
        self._members: list[Member] = []
        self._connections: list[Connection] = []
        self._past = Tally()  # Of closed connections that are no longer listed.
        self._full: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        context = tls_context(token, "coordinator", "worker", server=True)
        self._acceptor = tcp.Acceptor(
            listener, context, self._new_connection, self._list, welcome.patience
        )

    @property
    def rejected(self) -> int:
        return self._acceptor.rejected

    async def fill(self, timeout: float) -> list[Member]:
        await asyncio.wait([self._full], timeout=timeout)
        if not self._full.done():
            joined = ", ".join(sorted({member.hello.machine for member in self._members}))
            raise NetworkError(
                f"Only {len(self._members)} of {self._size} workers joined within {timeout:g} s"
                f"{joined and f' (from {joined})'}.{self._obstacles()} Start each with "
                f"`netcdc worker HOST:{self._acceptor.address[1]}` and the same {TOKEN_VARIABLE}, "
                "or raise --join-timeout."
            )
        self._full.result()
        return self._members

    def tally(self) -> Tally:
        """Both directions of every control connection, as the kernels at its ends counted them."""
        tally = self._past.copy()
        for connection in self._connections:
            connection.count_both_ways(tally)
        return tally

    async def close(self, error: str | None) -> None:
        self._acceptor.close()
        for member in self._members:
            member.dismiss(error)
        if closings := [member.connection.closed for member in self._members]:
            await asyncio.wait(closings, timeout=_FAREWELL_SECONDS)
        for connection in self._connections:
            connection.drop()
        await asyncio.sleep(0)  # Lets the loop shut their sockets.

    def _obstacles(self) -> str:
        said = ""
        if self.rejected:
            said += f" {self.rejected} connections failed to prove the token."
        if self._acceptor.unfinished:
            said += (
                f" {self._acceptor.unfinished} connections stalled in their handshake, as they do "
                f"behind a link with a small MTU: try --mtu {mtu.LEAST}."
            )
        return said

    def _new_connection(self) -> Connection:
        server = Server(
            lambda _: connection.drop(),
            Hello.served_by(lambda hello: self._admit(hello, connection)),
            Heartbeat.served_by(lambda call: self._pair(call.badge, connection)),
        )
        connection: Connection = Connection(server)
        return connection

    def _list(self, new: Connection) -> None:
        """A spare worker that stays calls again and again, so closed connections are let go."""
        for connection in [each for each in self._connections if each.closed.done()]:
            connection.count_both_ways(self._past)
            self._connections.remove(connection)
        self._connections.append(new)

    def _admit(self, hello: Hello, connection: Connection) -> None:
        host, _ = connection.transport.get_extra_info("peername")
        dialled, _ = connection.transport.get_extra_info("sockname")
        member = Member(hello, connection, host, dialled)
        if self._full.done():
            member.dismiss(f"The run has all {self._size} workers that its plan needs.")
        elif mismatch := hello.mismatch():
            message = f"The worker on {hello.machine} {mismatch}."
            member.dismiss(message)
            self._full.set_exception(NetworkError(message))
        else:
            connection.tell(self._welcome)
            connection.closed.add_done_callback(lambda _: self._leave(member))
            self._members.append(member)
            if len(self._members) == self._size:
                self._full.set_result(None)

    def _pair(self, badge: str, heartbeat: Connection) -> None:
        for member in self._members:
            if member.hello.badge == badge:
                member.heartbeat = heartbeat

    def _leave(self, member: Member) -> None:
        if not self._full.done():
            self._members.remove(member)
