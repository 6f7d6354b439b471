"""A worker's life: join a coordinator, answer its requests, and leave when the run ends."""

import asyncio
import inspect
import ssl
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from netcdc.errors import NetcdcError, NetworkError, RunError
from netcdc.runtime import platforms
from netcdc.runtime.greeting import Greeting
from netcdc.runtime.node import by_name
from netcdc.runtime.pulse import Pulse
from netcdc.runtime.spool import Spool
from netcdc.runtime.work import Work
from netcdc.transport import tcp, timeouts, udp
from netcdc.transport.control import Control, sent_notice
from netcdc.transport.guard import Guard, explain
from netcdc.transport.identity import TOKEN_VARIABLE, tls_context
from netcdc.transport.mesh import Mesh, Ports
from netcdc.transport.mtu import Prober
from netcdc.transport.peers import Endpoint, MeshSettings
from netcdc.transport.sockets import Address

_JOIN_PATIENCE = 10.0  # Until the coordinator names its own.


class RunFailed(RunError):
    """The coordinator ended the run with an error, which it has shown already."""


class Worker:
    _ports: Ports

    def __init__(self, token: str, pulse: Pulse, index: int | None) -> None:
        self._token, self._pulse = token, pulse
        self._greeting = Greeting.of_this_process(index)._replace(platform=platforms.of_this_host())
        self._work: Work | None = None
        self._requests = by_name(
            self.welcome, self.clock, self.bind, self.try_size, self.echo, self.meet
        )
        self._under_way: set[asyncio.Future[Any]] = set()
        self._verdict: NetcdcError | None = NetworkError(
            "The connection to the coordinator was lost. See the coordinator's own message."
        )

    async def serve(self, coordinator: Address, wait: float) -> None:
        """Take part in one run. Raises if it fails."""
        self._control = control = await self._join(coordinator, time.monotonic() + wait)
        try:
            control.tell("hello", self._greeting)
            await control.closed
        finally:
            if self._work:
                self._work.close()
        if self._verdict:
            raise self._verdict

    def welcome(self, patience: float) -> None:
        timeouts.give_up_after(self._control.transport.get_extra_info("socket"), patience)
        coordinator = self._control.transport.get_extra_info("peername")
        self._pulse.start(coordinator, self._greeting.badge, patience)

    def clock(self) -> float:
        return time.monotonic()

    def bind(self, host: str | None, ports: list[int] | None) -> tuple[Endpoint, int | None]:
        """The address that reaches the coordinator is the one to give peers, whatever DNS says."""
        transport = self._control.transport
        host = host or transport.get_extra_info("sockname")[0]
        self._ports = Ports.bind(host, range(*ports) if ports else None)
        return self._ports.endpoint, udp.path_mtu(transport.get_extra_info("peername"))

    def try_size(self, size: int, copies: int, coordinator: list[Any]) -> tuple[bool, int]:
        """Whether the coordinator's probe has come, and the bytes of those sent back."""
        prober, address = Prober(self._ports.data), (coordinator[0], coordinator[1])
        return address in prober.arrived(size), prober.send(size, copies, address)

    def echo(self, padding: bytes) -> bytes:
        return padding

    def meet(
        self, node: int, peers: list[Any], settings: list[Any], budget: int, spill: str | None
    ) -> None:
        def unreachable(peer: int, why: str) -> None:
            self._control.tell("unreachable", (peer, why))

        def demoted(peer: int, why: str) -> None:
            self._control.tell("demoted", (peer, why))

        endpoints = [Endpoint(*peer) for peer in peers]
        guard = Guard(partial(self._control.refuse, 0))
        mesh = Mesh(
            node, endpoints, MeshSettings(*settings), self._ports, self._token, unreachable,
            demoted, partial(self._control.tell, "cannot_join"), guard,
        )  # fmt: skip
        self._work = Work(mesh, Spool(budget, spill), spill)
        self._requests |= self._work.requests() | by_name(self.abandon, self.account)

    def account(self) -> dict[str, Any]:
        assert self._work
        self._control.write(sent_notice(self._control.statistics()))
        return self._work.account()

    async def abandon(self, first_tag: int) -> None:
        """Forget an attempt that lost too many workers."""
        assert self._work
        for request in self._under_way - {asyncio.current_task()}:
            request.cancel()
        await self._work.idle()
        self._work.discard_all(first_tag)

    async def _join(self, coordinator: Address, deadline: float) -> Control:
        where = "{}:{}".format(*coordinator)
        context = tls_context(self._token, "worker", "coordinator", server=False)
        make = partial(Control, self._handle)
        while True:
            try:
                return await tcp.connect(coordinator, context, make, _JOIN_PATIENCE)
            except ssl.SSLCertVerificationError:
                raise NetworkError(
                    f"The coordinator at {where} has another token. "
                    f"Set {TOKEN_VARIABLE} to the same secret on both."
                ) from None
            except OSError as error:
                if time.monotonic() > deadline:
                    raise NetworkError(
                        f"Cannot reach the coordinator at {where}: {tcp.why(error)}. "
                        "Give --listen an address that this host can reach, and open its port."
                    ) from None
                await asyncio.sleep(tcp.RETRY_SECONDS)

    def _handle(self, control: Control, number: int, name: str, arguments: Any) -> None:
        if name == "end":
            self._verdict = RunFailed(arguments) if arguments else None
            control.drop()
        else:
            self._answer(control, number, lambda: self._requests[name](**arguments))

    def _answer(self, control: Control, number: int, compute: Callable[[], Any]) -> None:
        """Reply with what `compute` gives or raises. An awaitable is waited for."""

        def resume(request: asyncio.Future[Any]) -> None:
            self._under_way.remove(request)
            if not request.cancelled():
                self._answer(control, number, request.result)

        try:
            if inspect.isawaitable(answer := compute()):
                self._under_way.add(request := asyncio.ensure_future(answer))
                request.add_done_callback(resume)
            elif number:
                control.reply(number, answer)
        except Exception as error:
            control.refuse(number, explain(error))
