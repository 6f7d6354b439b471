"""Where workers join, until there are enough."""

import asyncio
import socket
from dataclasses import dataclass
from typing import Any

from netcdc.errors import NetworkError
from netcdc.runtime.greeting import Greeting
from netcdc.transport import mtu, tcp, timeouts
from netcdc.transport.control import Control, printable
from netcdc.transport.identity import TOKEN_VARIABLE, tls_context
from netcdc.transport.tally import Tally

_PATIENCE_MARGIN = 3.0  # A worker outwaits its coordinator, so that the coordinator decides.
_FAREWELL_SECONDS = 1.0


@dataclass(eq=False)
class Member:
    greeting: Greeting
    control: Control
    host: str
    dialled: str  # The coordinator's address, as this worker reached it.
    pulse: Control | None = None

    @property
    def heard(self) -> int:
        return self.control.heard + (self.pulse.heard if self.pulse else 0)

    def dismiss(self, error: str | None) -> None:
        self.control.tell("end", error and printable(error))


class Lobby:
    def __init__(self, listener: socket.socket, token: str, size: int, lost_after: float) -> None:
        self._size = size
        self._patience = min(lost_after + _PATIENCE_MARGIN, timeouts.LONGEST_SECONDS)
        self._members: list[Member] = []
        self._connections: list[Control] = []
        self._full: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        context = tls_context(token, "coordinator", "worker", server=True)
        self._door = tcp.Door(
            listener,
            context,
            lambda: Control(self._handle),
            self._connections.append,
            self._patience,
        )

    @property
    def rejected(self) -> int:
        return self._door.rejected

    async def fill(self, timeout: float) -> list[Member]:
        await asyncio.wait([self._full], timeout=timeout)
        if not self._full.done():
            joined = ", ".join(sorted({member.greeting.machine for member in self._members}))
            raise NetworkError(
                f"Only {len(self._members)} of {self._size} workers joined within {timeout:g} s"
                f"{joined and f' (from {joined})'}.{self._obstacles()} Start each with "
                f"`netcdc worker HOST:{self._door.address[1]}` and the same {TOKEN_VARIABLE}, "
                "or raise --join-timeout."
            )
        self._full.result()
        return self._members

    def tally(self) -> Tally:
        """Both directions of every control connection, as the kernels at its ends counted them."""
        tally = Tally()
        for connection in self._connections:
            connection.count_both_ways(tally)
        return tally

    async def close(self, error: str | None) -> None:
        self._door.close()
        for member in self._members:
            member.dismiss(error)
        if self._members:
            await asyncio.wait([m.control.closed for m in self._members], timeout=_FAREWELL_SECONDS)
        for connection in self._connections:
            connection.drop()
        await asyncio.sleep(0)  # Lets the loop shut their sockets.

    def _obstacles(self) -> str:
        said = ""
        if self.rejected:
            said += f" {self.rejected} connections failed to prove the token."
        if self._door.unfinished:
            said += (
                f" {self._door.unfinished} connections stalled in their handshake, as they do "
                f"behind a link with a small MTU: try --mtu {mtu.LEAST}."
            )
        return said

    def _handle(self, control: Control, _: int, name: str, value: Any) -> None:
        if name == "hello":
            ends = (control.transport.get_extra_info(end)[0] for end in ("peername", "sockname"))
            greeting = Greeting(*value[: len(Greeting._fields)])
            self._admit(Member(greeting, control, next(ends), next(ends)))
        elif name == "pulse":
            for member in self._members:
                if member.greeting.badge == value:
                    member.pulse = control

    def _admit(self, member: Member) -> None:
        if self._full.done():
            member.dismiss(f"The run has all {self._size} workers that its plan needs.")
        elif mismatch := member.greeting.mismatch():
            message = f"The worker on {member.greeting.machine} {mismatch}."
            member.dismiss(message)
            self._full.set_exception(NetworkError(message))
        else:
            member.control.tell("welcome", {"patience": self._patience})
            member.control.closed.add_done_callback(lambda _: self._leave(member))
            self._members.append(member)
            if len(self._members) == self._size:
                self._full.set_result(None)

    def _leave(self, member: Member) -> None:
        if not self._full.done():
            self._members.remove(member)
