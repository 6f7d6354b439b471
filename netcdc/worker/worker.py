"""A worker's life: join a coordinator, serve its calls, and leave when dismissed."""

import asyncio
import ssl
import time

from netcdc import platforms
from netcdc.control.connection import Connection, sent
from netcdc.control.exchanges import BeginOperation, EndOperation, FinalSnapshot, Snapshot
from netcdc.control.joining import Clock, Dismiss, Echo, Hello, Welcome
from netcdc.control.message import Server
from netcdc.control.node import Node
from netcdc.errors import NetcdcError, NetworkError, RunError
from netcdc.exchange.spool import Spool
from netcdc.transport import tcp, timeouts
from netcdc.transport.identity import TOKEN_VARIABLE, tls_context
from netcdc.transport.sockets import Address
from netcdc.worker import memory
from netcdc.worker.heartbeat import HeartbeatProcess
from netcdc.worker.operation import WorkerOperation

_JOIN_PATIENCE = 10.0  # Until the coordinator names its own.


class RunFailed(RunError):
    """The coordinator ended the run with an error, which it has shown already."""


async def serve(
    coordinator: Address, token: str, index: int | None, heartbeat: HeartbeatProcess, wait: float
) -> None:
    """Work for one coordinator, which is waited for this long. Raises if its run fails."""
    connection = await _join(coordinator, token, time.monotonic() + wait)
    worker = Worker(connection, token, index, heartbeat)
    try:
        await connection.closed
    finally:
        worker.close()
    if worker.verdict:
        raise worker.verdict


class Worker:
    """Says hello on a new connection, and serves all that comes over it."""

    def __init__(
        self, connection: Connection, token: str, index: int | None, heartbeat: HeartbeatProcess
    ) -> None:
        self.verdict: NetcdcError | None = NetworkError(
            "The connection to the coordinator was lost. See the coordinator's own message."
        )
        self._connection, self._token, self._heartbeat = connection, token, heartbeat
        self._hello = Hello.of_this_process(index)
        self._hello.platform = dict(platforms.of_this_host())
        self._node: Node | None = None
        self._operation: WorkerOperation | None = None
        self._handlers = [
            Welcome.served_by(self._welcome),
            Clock.served_by(lambda _: time.monotonic()),
            Echo.served_by(lambda call: call.padding),
            Dismiss.served_by(self._dismiss),
        ]
        connection.server = Server(self._give_up, *self._handlers)
        connection.tell(self._hello)

    def close(self) -> None:
        if self._operation:
            self._operation.close()
        if self._node:
            self._node.disconnect()

    def _give_up(self, error: NetcdcError) -> None:
        self.verdict = error
        self._connection.drop()

    def _dismiss(self, call: Dismiss) -> None:
        self.verdict = RunFailed(call.error) if call.error else None
        self._connection.drop()

    def _welcome(self, call: Welcome) -> None:
        transport = self._connection.transport
        coordinator = transport.get_extra_info("peername")
        timeouts.give_up_after(transport.get_extra_info("socket"), call.patience)
        self._heartbeat.start(coordinator, self._hello.badge, call.patience)
        # The address that reaches the coordinator is the one to give peers, whatever DNS says.
        host, _ = transport.get_extra_info("sockname")
        spool = Spool(call.memory, call.spill)
        node = self._node = Node(self._token, spool, self._connection.tell, host, coordinator)
        node.server.add(self._handlers)
        node.server.add(
            [
                BeginOperation.served_by(lambda call: self._begin_operation(node, call)),
                EndOperation.served_by(lambda call: self._end_operation(node, call)),
                FinalSnapshot.served_by(lambda call: self._account(node, call)),
            ]
        )
        self._connection.server = node.server

    def _begin_operation(self, node: Node, call: BeginOperation) -> None:
        node.begin_operation(call)
        memory.reset_peak()
        node.spool.check_folder()
        self._operation = WorkerOperation(node)

    def _end_operation(self, node: Node, call: EndOperation) -> None:
        if self._operation:
            self._operation.end()
        self._operation = None
        node.end_operation(call)

    def _account(self, node: Node, call: FinalSnapshot) -> Snapshot:
        self._connection.tell(sent(self._connection.statistics()))
        snapshot = node.account(call)
        snapshot.facts["peak_resident"] = memory.peak()
        return snapshot


async def _join(coordinator: Address, token: str, deadline: float) -> Connection:
    where = "{}:{}".format(*coordinator)
    context = tls_context(token, "worker", "coordinator", server=False)

    def make() -> Connection:
        return Connection(Server(lambda _: None))  # Nothing comes before the worker's hello.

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
