"""A worker's life: join a coordinator, answer its requests, and leave when the run ends."""

import asyncio
import ssl
import time
import traceback
from typing import Any

from netcdc.errors import NetcdcError, NetworkError, RunError
from netcdc.runtime.greeting import Greeting
from netcdc.runtime.pulse import Pulse
from netcdc.runtime.spool import Spool
from netcdc.runtime.tasks import log_unexpected
from netcdc.runtime.work import Work
from netcdc.transport import tcp, udp
from netcdc.transport.control import Control
from netcdc.transport.identity import TOKEN_VARIABLE, tls_context
from netcdc.transport.mesh import Mesh, Ports
from netcdc.transport.peers import Endpoint, MeshSettings
from netcdc.transport.sockets import Address

DIAL_SECONDS = 3.0
_RETRY_SECONDS = 0.1


class RunFailed(RunError):
    """The coordinator ended the run with an error, which it has shown already."""


class Worker:
    _ports: Ports

    def __init__(self, token: str, pulse: Pulse, index: int | None) -> None:
        self._token, self._pulse = token, pulse
        self._greeting = Greeting.of_this_process(index)
        self._work: Work | None = None
        self._requests: set[asyncio.Task[None]] = set()
        self._verdict: NetcdcError | None = NetworkError(
            "The connection to the coordinator was lost. See the coordinator's own message."
        )

    async def serve(self, coordinator: Address, wait: float) -> None:
        """Take part in one run. Raises if it fails."""
        self._control = control = await self._join(coordinator, time.monotonic() + wait)
        asyncio.get_running_loop().set_exception_handler(self._break_down)
        try:
            control.tell("hello", self._greeting)
            await control.closed
        finally:
            if self._work:
                self._work.close()
        if self._verdict:
            raise self._verdict

    async def welcome(self, patience: float) -> None:
        tcp.give_up_after(self._control.transport.get_extra_info("socket"), patience)
        coordinator = self._control.transport.get_extra_info("peername")
        self._pulse.start(coordinator, self._greeting.badge, patience)

    async def clock(self) -> float:
        return time.monotonic()

    async def bind(self, host: str | None, ports: list[int] | None) -> tuple[Endpoint, int | None]:
        """The address that reaches the coordinator is the one to give peers, whatever DNS says."""
        transport = self._control.transport
        host = host or transport.get_extra_info("sockname")[0]
        self._ports = Ports.bind(host, range(*ports) if ports else None)
        return self._ports.endpoint, udp.path_mtu(transport.get_extra_info("peername"))

    async def meet(
        self, node: int, peers: list[Any], settings: list[Any], budget: int, spill: str | None
    ) -> None:
        def unreachable(peer: int, why: str) -> None:
            self._control.tell("unreachable", (peer, why))

        def demoted(peer: int, why: str) -> None:
            self._control.tell("demoted", (peer, why))

        endpoints = [Endpoint(*peer) for peer in peers]
        mesh = Mesh(
            node, endpoints, MeshSettings(*settings), self._ports, self._token, unreachable, demoted
        )
        self._work = Work(mesh, Spool(budget, spill), spill)

    async def abandon(self, first_tag: int) -> None:
        """Forget an attempt that lost too many workers."""
        assert self._work
        for request in self._requests - {asyncio.current_task()}:
            request.cancel()
        self._work.mesh.inbox.discard_below(first_tag)
        await asyncio.wrap_future(self._work.thread.submit(int))  # Its last call has returned.
        await self._work.drop([""])

    async def _join(self, coordinator: Address, deadline: float) -> Control:
        where = "{}:{}".format(*coordinator)
        context = tls_context(self._token, "worker", "coordinator", server=False)
        while True:
            try:
                sock = await tcp.dial(coordinator, DIAL_SECONDS)
                return await tcp.secure(sock, context, lambda: Control(self._handle))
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
                await asyncio.sleep(_RETRY_SECONDS)

    def _break_down(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """A callback that raises may have dropped data, so the run must fail and not wait."""
        if "handle" in context and (error := context.get("exception")):
            text = "".join(traceback.format_exception(error))
            self._control.refuse(0, RunError(f"The worker broke down:\n{text}"))
        else:
            log_unexpected(loop, context)

    def _handle(self, control: Control, number: int, name: str, arguments: Any) -> None:
        if name == "end":
            self._verdict = RunFailed(arguments) if arguments else None
            control.drop()
        else:
            request = asyncio.create_task(self._answer(control, number, name, arguments))
            self._requests.add(request)
            request.add_done_callback(self._requests.discard)

    async def _answer(self, control: Control, number: int, name: str, arguments: Any) -> None:
        try:
            method = getattr(self._work, name, None) or getattr(self, name)
            result = await method(**arguments or {})
            if number:
                control.reply(number, result)
        except NetcdcError as error:
            control.refuse(number, error)
        except MemoryError:
            control.refuse(number, RunError("Out of memory. Lower --memory, or add workers."))
        except Exception:
            control.refuse(number, RunError(f"{name} failed:\n{traceback.format_exc()}"))
