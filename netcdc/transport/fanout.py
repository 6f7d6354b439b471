"""Frames over TCP: one connection to each peer for each account, opened when first needed.

A connection starts with the msgpack array [node, account], and then carries frames one way. TLS
protects them, so they are not sealed a second time.
"""

import asyncio
import socket
import struct
from collections import deque
from collections.abc import Callable, Sequence

from netcdc.protocol.frames import Frame, Malformed, read_frame
from netcdc.transport import tcp
from netcdc.transport.guard import Guard
from netcdc.transport.identity import tls_context
from netcdc.transport.peers import Endpoint, MeshSettings
from netcdc.transport.tally import ACCOUNTS, CODED, CONTROL, Tally

_GREETING = struct.Struct(">HHB")
_ARRAY_AND_UINT16 = 0x92CD
_BUFFER_BYTES = 256 << 10
_STALLED = "its packets go unanswered (a broken link, or one whose MTU is less than --mtu)"


class _Inbound(tcp.Stream, asyncio.BufferedProtocol):
    def __init__(self, deliver: Callable[[int, Frame], None], guard: Guard) -> None:
        super().__init__()
        self.account = CONTROL
        self._deliver, self._guard = deliver, guard
        self._sender: int | None = None
        self._buffer = memoryview(b"")  # Only a peer that proves the token gets one.
        self._filled = 0

    def get_buffer(self, sizehint: int) -> memoryview:
        self._buffer = self._buffer or memoryview(bytearray(_BUFFER_BYTES))
        return self._buffer[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._guard.call(self._read_frames, nbytes)

    def _read_frames(self, nbytes: int) -> None:
        data = self._buffer[: self._filled + nbytes]
        try:
            if self._sender is None and len(data) >= _GREETING.size:
                _, self._sender, account = _GREETING.unpack_from(data)
                self.account, data = ACCOUNTS[account], data[_GREETING.size :]
            while self._sender is not None and (frame := read_frame(data)):
                self._deliver(self._sender, frame)
                data = data[frame.size :]
        except (Malformed, IndexError):
            self.transport.abort()
        self._filled = len(data)
        self._buffer[: len(data)] = data


class _Outbound(tcp.Stream, asyncio.Protocol):
    def __init__(self, greeting: bytes, account: str, tally: Tally, guard: Guard) -> None:
        super().__init__()
        self.account = account
        self.counted = 0
        self.queue: deque[tuple[Frame, int, str]] = deque()
        self.lost: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._greeting, self._tally, self._guard = greeting, tally, guard
        self._writable = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.write(self._greeting)
        self.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._writable = False
        if not self.lost.done():
            self.lost.set_result(None)

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        # Not from inside the TLS layer's write.
        asyncio.get_running_loop().call_soon(self._guard.call, self.flush)

    def flush(self) -> None:
        while self.queue and self._writable and not self.transport.is_closing():
            frame, first, kind = self.queue.popleft()
            self._tally[self.account, CODED] += first
            self._tally[self.account, kind] += len(frame.payload) - first
            self.counted += len(frame.payload)
            self.write(frame.header() + frame.payload)


class Fanout:
    def __init__(
        self,
        node: int,
        peers: Sequence[Endpoint],
        settings: MeshSettings,
        listener: socket.socket,
        token: str,
        deliver: Callable[[int, Frame], None],
        unreachable: Callable[[int, str], None],
        guard: Guard,
    ) -> None:
        self._node, self._peers, self._settings, self._token = node, peers, settings, token
        self._unreachable, self._guard = unreachable, guard
        self._payloads = Tally()
        self._inbound: dict[_Inbound, None] = {}
        self._outbound: list[_Outbound] = []
        self._links: dict[tuple[int, str], _Outbound] = {}
        self._tasks: dict[tuple[int, str], asyncio.Task[None]] = {}
        context = tls_context(token, "worker", "worker", server=True)
        self._acceptor = tcp.Acceptor(
            listener,
            context,
            lambda: _Inbound(deliver, guard),
            self._inbound.setdefault,
            settings.lost_after,
        )

    @property
    def rejected(self) -> int:
        return self._acceptor.rejected

    @property
    def tally(self) -> Tally:
        tally = self._payloads.copy()
        for inbound in self._inbound:
            inbound.count(tally, inbound.account)
        for outbound in self._outbound:
            outbound.count(tally, outbound.account, outbound.counted)
        return tally

    def send(self, peer: int, account: str, frame: Frame, first: int, kind: str) -> None:
        """`first` bytes of the payload have not been sent before; the rest count as `kind`."""
        link = self._links.get((peer, account))
        if link is None:
            link = self._links[peer, account] = self._new_link(account)
            self._tasks[peer, account] = self._guard.start(self._keep(peer, link))
        link.queue.append((frame, first, kind))
        link.flush()

    async def reach(self, peer: int) -> float:
        """Wait until the peer's loop answers. Returns the round-trip time by unicast."""
        link = self._new_link(CONTROL)
        await self._open(peer, link)
        link.transport.close()
        return link.statistics().least_trip

    def forget(self, peer: int) -> None:
        for account in ACCOUNTS:
            if link := self._links.pop((peer, account), None):
                link.queue.clear()
                self._tasks.pop((peer, account)).cancel()

    def close(self) -> None:
        self._acceptor.close()
        for peer in range(len(self._peers)):
            self.forget(peer)
        for inbound in self._inbound:
            inbound.transport.abort()

    def _new_link(self, account: str) -> _Outbound:
        greeting = _GREETING.pack(_ARRAY_AND_UINT16, self._node, ACCOUNTS.index(account))
        self._outbound.append(link := _Outbound(greeting, account, self._payloads, self._guard))
        return link

    async def _open(self, peer: int, link: _Outbound) -> None:
        host, port, *_ = self._peers[peer]
        patience, mtu = self._settings.lost_after, self._settings.mtu
        context = tls_context(self._token, "worker", "worker", server=False)
        await tcp.connect((host, port), context, lambda: link, patience, mtu)
        link.outlast(patience)

    async def _keep(self, peer: int, link: _Outbound) -> None:
        try:
            await self._open(peer, link)
        except OSError as error:
            self._unreachable(peer, tcp.why(error))
            return
        try:
            # A busy peer's kernel still acknowledges, so only a broken path stays unanswered.
            strikes = 0
            while strikes < 2 and not link.lost.done():
                await asyncio.wait([link.lost], timeout=1)
                stalled = link.statistics().unanswered > self._settings.lost_after
                strikes = strikes + 1 if stalled else 0
            self._unreachable(peer, "the connection broke" if link.lost.done() else _STALLED)
        finally:
            link.transport.abort()
