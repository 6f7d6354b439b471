"""The workers that have joined: calling them, and giving up those that are lost."""

import asyncio
import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from netcdc import errors, platforms, tasks
from netcdc.cluster import liveness
from netcdc.cluster.join import Member
from netcdc.config import Config
from netcdc.control import exchanges as calls
from netcdc.control.message import Call, Handler, Peer, Server
from netcdc.control.node import Node
from netcdc.errors import CheckError, NetcdcError, NetworkError, WorkerLost
from netcdc.exchange.spool import Spool
from netcdc.exchange.store import Kind
from netcdc.transport.guard import Guard
from netcdc.transport.mesh import STOPPED, UNREACHED

log = logging.getLogger(__name__)

R = TypeVar("R")

_TICK_SECONDS = 0.25
_HEARING_SECONDS = 1.5  # For all complaints about one broken link or host to come in.


class Pool:
    """Nodes 0 to K − 1 are the workers in their seats. Node K is the coordinator's own.

    It knows no job and no plan. A worker that is lost keeps its seat and answers nothing more.
    What goes wrong outside any call fails the current operation, through `begin_operation`.
    """

    def __init__(self, members: Sequence[Member], config: Config, token: str, spool: Spool) -> None:
        self.joined = tuple(members)
        self.members = self.joined  # By seat.
        self.coordinator = len(members)
        self.operation = 0
        self.mesh: int | None = None  # The number of the mesh that the nodes are in.
        self.demotions: dict[tuple[int, int], str] = {}  # In that mesh, by sender and receiver.
        self.snapshots: dict[int, calls.Snapshot] = {}  # Each node's latest, in this operation.
        self._config = config
        self._broken: dict[liveness.NodePair, str] = {}
        self._hearing: asyncio.TimerHandle | None = None  # Ends with a judgement on `_broken`.
        self._join_errors: dict[int, str] = {}
        self._failure: asyncio.Future[None] | None = None
        self._is_open = True
        self._guard = Guard(partial(self._fail_on, None))
        own_notices = Server(partial(self._fail_on, None), *self._notices(None))
        self.own = Node(token, spool, own_notices.tell, members[0].dialled)
        self._watcher = self._guard.start(self._watch())
        for member in members:
            member.connection.server = Server(
                partial(self._fail_on, member), *self._notices(member)
            )
            member.connection.closed.add_done_callback(partial(self._closed, member))

    @property
    def lost(self) -> dict[int, str]:
        """Why each lost worker was given up."""
        return {seat: member.lost for seat, member in enumerate(self.members) if member.lost}

    @property
    def seats(self) -> list[int]:
        """The order that `seat` would take to keep the workers where they are."""
        return list(map(self.joined.index, self.members))

    @property
    def clock_offsets(self) -> list[float]:
        return [member.clock_offset for member in self.members]

    def alive(self, nodes: Iterable[int] | None = None) -> list[int]:
        """Of these nodes, or else of the workers."""
        nodes = range(self.coordinator) if nodes is None else nodes
        return [n for n in nodes if n == self.coordinator or not self.members[n].lost]

    def name(self, node: int) -> str:
        if node == self.coordinator:
            return "the coordinator"
        hello = self.members[node].hello
        return f"worker {node} ({hello.machine}, pid {hello.pid})"

    def disagreement(self, what: str, one: int, other: int, remedy: str) -> CheckError:
        """The error for two replicas that gave different results."""
        hosts = {f"worker {w}": self.members[w].hello.platform for w in (one, other)}
        if differences := platforms.differences(hosts):
            remedy = (
                f"Their hosts differ, which can change how floats round: {'; '.join(differences)}. "
                f"{platforms.REMEDY} If that is not the cause: {remedy}"
            )
        return CheckError(f"{what} on {self.name(one)} and {self.name(other)}. {remedy}")

    async def ask_each(self, asked: Mapping[int, Call[R]]) -> dict[int, R]:
        """The answers of those that live to give one. An error does not wait for the others."""
        replies = {node: self._peer(node).ask(asked[node]) for node in self.alive(asked)}
        try:
            while replies:
                await asyncio.wait(replies.values(), return_when=asyncio.FIRST_EXCEPTION)
                failed = [n for n, reply in replies.items() if reply.done() and reply.exception()]
                if not failed:
                    break
                for node in failed:
                    self._take_failure(node, replies.pop(node))
        except BaseException:
            await tasks.cancel(replies.values())
            raise
        return {node: reply.result() for node, reply in replies.items()}

    async def ask(self, node: int, call: Call[R]) -> R:
        """Raises WorkerLost if the worker is lost first."""
        if not (answers := await self.ask_each({node: call})):
            raise WorkerLost(f"Lost {self.name(node)}: {self.lost[node]}.")
        return answers[node]

    async def ask_workers(self, call: Call[R]) -> dict[int, R]:
        return await self.ask_each(dict.fromkeys(range(self.coordinator), call))

    async def ask_nodes(self, call: Call[R]) -> dict[int, R]:
        return await self.ask_each(dict.fromkeys(range(self.coordinator + 1), call))

    def tell(self, node: int, call: Call[None]) -> None:
        if self.alive([node]):
            self._peer(node).tell(call)

    def tell_workers(self, call: Call[None]) -> None:
        for worker in range(self.coordinator):
            self.tell(worker, call)

    def tell_nodes(self, call: Call[None]) -> None:
        self.tell_workers(call)
        self.tell(self.coordinator, call)

    def record(self, node: int, snapshot: calls.Snapshot) -> None:
        if node not in self.snapshots or snapshot.number > self.snapshots[node].number:
            self.snapshots[node] = snapshot

    def begin_operation(self) -> asyncio.Future[None]:
        """Returns a future that raises if the operation must fail."""
        self.operation += 1
        self.snapshots = {}
        self._failure = asyncio.get_running_loop().create_future()
        self.tell_nodes(calls.BeginOperation(self.operation))
        for worker in self.lost:
            self._fail_if_strict(worker)
        return self._failure

    def end_operation(self, keep: list[Kind]) -> None:
        self.tell_nodes(calls.EndOperation(keep))

    def seat(self, order: Sequence[int]) -> None:
        """Make worker i the process `joined[order[i]]`. A mesh does not outlast a change."""
        members = tuple(self.joined[process] for process in order)
        if members != self.members:
            self.disconnect()
            self.members = members

    def connected(self, mesh: int) -> None:
        """Every living node has been told to connect."""
        self.mesh = mesh
        for worker in self.lost:
            self.tell_nodes(calls.Forget(worker))

    def disconnect(self) -> None:
        if self._hearing:
            self._hearing.cancel()
        self.mesh, self.demotions, self._join_errors, self._broken = None, {}, {}, {}
        self.tell_nodes(calls.Disconnect())

    def close(self) -> None:
        self._is_open = False
        self._watcher.cancel()
        self.own.disconnect()

    def _peer(self, node: int) -> Peer:
        return self.own.server if node == self.coordinator else self.members[node].connection

    def _seat_of(self, member: Member | None) -> int:
        return self.members.index(member) if member else self.coordinator

    def _take_failure(self, node: int, reply: asyncio.Future[R]) -> None:
        """The operation goes on without a lost worker. Any other error is raised."""
        try:
            reply.result()
        except WorkerLost:
            self._closed(self.members[node])
        except NetcdcError as error:
            raise self._blame(node, error) from None

    def _blame(self, node: int, error: NetcdcError) -> NetcdcError:
        return type(error)(f"On {self.name(node)}: {error}")

    def _fail_on(self, member: Member | None, error: NetcdcError) -> None:
        self._fail(self._blame(self._seat_of(member), error))

    def _fail(self, error: NetcdcError) -> None:
        if self._failure and not self._failure.done():
            self._failure.set_exception(error)
        elif self._is_open and self.mesh is not None:
            self.disconnect()  # It may have dropped data, so the next operation gets a new one.

    def _notices(self, member: Member | None) -> list[Handler]:
        """What a worker tells the coordinator. With None, what its own node does."""

        def failed(notice: calls.OperationFailed) -> None:
            if notice.operation == self.operation:
                self._fail_on(member, errors.rebuild(notice.kind, notice.text))

        def unreachable(notice: calls.Unreachable) -> None:
            if notice.mesh == self.mesh:
                self._complain((self._seat_of(member), notice.peer), notice.why)

        def demoted(notice: calls.Demoted) -> None:
            if notice.mesh == self.mesh:
                self._demote(self._seat_of(member), notice.peer, notice.why)

        def cannot_join(notice: calls.CannotJoin) -> None:
            if notice.mesh == self.mesh:
                self._join_errors[self._seat_of(member)] = notice.why

        return [
            calls.OperationFailed.served_by(failed),
            calls.Unreachable.served_by(unreachable),
            calls.Demoted.served_by(demoted),
            calls.CannotJoin.served_by(cannot_join),
        ]

    def _demote(self, sender: int, peer: int, why: str) -> None:
        if why in (UNREACHED, STOPPED):
            why = self._join_errors.get(peer, why)
        self.demotions[sender, peer] = why
        if self._config.transport == "multicast":
            self._fail(
                NetworkError(
                    f"From {self.name(sender)} to {self.name(peer)}: {why}. Use --transport auto "
                    "to serve such workers over TCP, or `netcdc doctor` to find the cause."
                )
            )

    def _complain(self, link: liveness.NodePair, why: str) -> None:
        if not self._broken:
            loop = asyncio.get_running_loop()
            self._hearing = loop.call_later(_HEARING_SECONDS, self._guard.call, self._judge)
        self._broken[link] = why

    def _judge(self) -> None:
        broken, self._broken = self._broken, {}
        for worker, (sender, peer) in liveness.blame(broken, self.lost, self.coordinator):
            why = f"{self.name(sender)} cannot reach {self.name(peer)}: {broken[sender, peer]}"
            self._lose(self.members[worker], why)

    async def _watch(self) -> None:
        limit = self._config.lost_after
        silence = liveness.Silence[Member](limit, _TICK_SECONDS)
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            for member in silence.tick({m: m.heard for m in self.joined if not m.lost}):
                self._lose(member, f"it was silent for {limit:g} s")

    def _closed(self, member: Member, *_: object) -> None:
        self._guard.call(self._lose, member, "its connection closed")

    def _lose(self, member: Member, why: str) -> None:
        if member.lost or not self._is_open:
            return
        member.lost, worker = why, self._seat_of(member)
        member.dismiss(f"The coordinator gave this worker up: {why}.")
        member.connection.drop()
        if member.heartbeat:
            member.heartbeat.drop()
        if not self._config.fail_on_loss:
            log.warning("Lost %s: %s.", self.name(worker), why)
        self._fail_if_strict(worker)
        if self.mesh is not None:
            self.tell_nodes(calls.Forget(worker))

    def _fail_if_strict(self, worker: int) -> None:
        if self._config.fail_on_loss:
            remedy = "Leave out --fail-on-loss to go on without it."
            self._fail(WorkerLost(f"Lost {self.name(worker)}: {self.lost[worker]}. {remedy}"))
