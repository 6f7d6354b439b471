"""The coordinator's workers: asking them things, and noticing when one is lost."""

import asyncio
import inspect
import logging
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from netcdc import errors
from netcdc.config import Config
from netcdc.errors import CheckError, NetcdcError, NetworkError, WorkerLost
from netcdc.runtime import platforms, tasks
from netcdc.runtime.lobby import Member
from netcdc.runtime.node import Node
from netcdc.transport.control import Control
from netcdc.transport.guard import Guard
from netcdc.transport.mesh import STOPPED, UNREACHED
from netcdc.transport.tally import Tally

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_HEARING_SECONDS = 1.5  # For all complaints about one broken link or host to come in.
_CLOCK_SAMPLES = 3


class Crew:
    """Nodes 0 to K − 1 are the workers. Node K is the coordinator's own, and is never lost."""

    own: Node

    def __init__(self, members: Sequence[Member], config: Config) -> None:
        self.members = members
        self.coordinator = len(members)
        self.lost: dict[int, str] = {}  # Why each was given up.
        self.demotions: dict[tuple[int, int], str] = {}  # By sender and receiver.
        self.probes = Tally()  # Of the search for the MTU, before there is a mesh to count them.
        self.mtu_reason: str | None = None  # Why probes lowered the MTU.
        self.offsets = [0.0] * (len(members) + 1)  # What to take from a node's clock.
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.guard = Guard(partial(self._fail_on, self.coordinator))
        self._config = config
        self._complaints: dict[tuple[int, int], str] = {}
        self._join_errors: dict[int, str] = {}
        self._watching, self._attached = True, False
        self._watcher = self.guard.start(self._watch())
        for worker, member in enumerate(members):
            member.control.handle = partial(self._hear, worker)
            member.control.closed.add_done_callback(partial(self.guard.call, self._closed, worker))

    def attach(self, own: Node) -> None:
        """Called once every node has its mesh."""
        self.own, self._attached = own, True
        for worker in self.lost:
            self._announce(worker)

    def name(self, node: int) -> str:
        if node == self.coordinator:
            return "the coordinator"
        greeting = self.members[node].greeting
        return f"worker {node} ({greeting.machine}, pid {greeting.pid})"

    def disagreement(self, what: str, one: int, other: int, remedy: str) -> CheckError:
        """The error for two replicas that gave different results."""
        hosts = {f"worker {w}": self.members[w].greeting.platform for w in (one, other)}
        if differences := platforms.differences(hosts):
            remedy = (
                f"Their hosts differ, which can change how floats round: {'; '.join(differences)}. "
                f"{platforms.REMEDY} If that is not the cause: {remedy}"
            )
        return CheckError(f"{what} on {self.name(one)} and {self.name(other)}. {remedy}")

    def alive(self, nodes: Iterable[int] | None = None) -> list[int]:
        everyone = range(self.coordinator) if nodes is None else nodes
        return [node for node in everyone if node not in self.lost]

    async def ask(self, node: int, request: str, **arguments: Any) -> Any:
        """Raises WorkerLost if the worker is lost first."""
        if not (answers := await self.ask_each(request, {node: arguments})):
            raise WorkerLost
        return answers[node]

    async def ask_each(
        self, request: str, arguments: Mapping[int, Mapping[str, Any]]
    ) -> dict[int, Any]:
        """The answers of those that live to give one. An error does not wait for the others."""
        replies = {
            node: self._put(node, request, arguments[node]) for node in self.alive(arguments)
        }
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

    async def ask_all(self, request: str, **arguments: Any) -> dict[int, Any]:
        return await self.ask_each(request, dict.fromkeys(self.alive(), arguments))

    async def ask_everyone(self, request: str) -> dict[int, Any]:
        """The coordinator's own node too."""
        return await self.ask_each(request, {node: {} for node in range(self.coordinator + 1)})

    def tell_all(self, request: str, **arguments: Any) -> None:
        for worker in self.alive():
            self.members[worker].control.tell(request, arguments)

    async def set_clocks(self) -> None:
        async def measure(worker: int) -> None:
            low, high = -float("inf"), float("inf")
            for _ in range(_CLOCK_SAMPLES):
                sent = time.monotonic()
                theirs = await self.ask(worker, "clock")
                low, high = max(low, theirs - time.monotonic()), min(high, theirs - sent)
                if low <= 0 <= high:
                    return  # It reads as the same clock, as it is on one machine.
            self.offsets[worker] = (low + high) / 2

        await asyncio.gather(*map(measure, self.alive()), return_exceptions=True)

    def unreachable(self, sender: int, peer: int, why: str) -> None:
        if not self._complaints:
            asyncio.get_running_loop().call_later(_HEARING_SECONDS, self.guard.call, self._judge)
        self._complaints[sender, peer] = why

    def cannot_join(self, node: int, why: str) -> None:
        self._join_errors[node] = why

    def demoted(self, sender: int, peer: int, why: str) -> None:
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

    def close(self) -> None:
        self._watching = False
        self._watcher.cancel()
        if self._attached:
            self.own.mesh.close()

    def _put(self, node: int, request: str, arguments: Mapping[str, Any]) -> asyncio.Future[Any]:
        if node == self.coordinator:
            return asyncio.create_task(self._ask_own(request, arguments))
        return self.members[node].control.ask(request, arguments)

    async def _ask_own(self, request: str, arguments: Mapping[str, Any]) -> Any:
        answer = self.own.requests()[request](**arguments)
        return await answer if inspect.isawaitable(answer) else answer

    def _take_failure(self, node: int, reply: asyncio.Future[Any]) -> None:
        """The run goes on without a lost worker. Any other error is raised."""
        try:
            reply.result()
        except WorkerLost:
            self._closed(node)
        except NetcdcError as error:
            raise self._blame(node, error) from None

    def _blame(self, node: int, error: NetcdcError) -> NetcdcError:
        return type(error)(f"On {self.name(node)}: {error}")

    def _fail_on(self, node: int, error: NetcdcError) -> None:
        self._fail(self._blame(node, error))

    def _fail(self, error: NetcdcError) -> None:
        if self._watching and not self.failure.done():
            self.failure.set_exception(error)

    def _hear(self, worker: int, _control: Control, _number: int, name: str, value: Any) -> None:
        if name == "unreachable":
            self.unreachable(worker, *value)
        elif name == "demoted":
            self.demoted(worker, *value)
        elif name == "cannot_join":
            self.cannot_join(worker, value)
        else:  # The error of a callback, or of a request that wanted no answer.
            self._fail_on(worker, errors.rebuild(name, value))

    def _closed(self, worker: int, *_: object) -> None:
        self._lose(worker, "its connection closed")

    def _lose(self, worker: int, why: str) -> None:
        if worker in self.lost or not self._watching:
            return
        self.lost[worker] = why
        member = self.members[worker]
        member.dismiss(f"The coordinator gave this worker up: {why}.")
        member.control.drop()
        if member.pulse:
            member.pulse.drop()
        if self._config.fail_on_loss:
            remedy = "Leave out --fail-on-loss to go on without it."
            self._fail(WorkerLost(f"Lost {self.name(worker)}: {why}. {remedy}"))
            return
        log.warning("Lost %s: %s.", self.name(worker), why)
        if self._attached:
            self._announce(worker)

    def _announce(self, lost: int) -> None:
        self.own.mesh.forget(lost)
        self.tell_all("forget", peer=lost)

    def _judge(self) -> None:
        """Give up whoever is party to the most broken links, until none is left."""
        complaints, self._complaints = self._complaints, {}
        while links := [link for link in complaints if len(self.alive(link)) == 2]:
            parties = Counter(node for link in links for node in reversed(link))
            del parties[self.coordinator]
            worker = max(parties, key=parties.__getitem__)
            sender, peer = link = next(link for link in links if worker in link)
            why = complaints[link]
            self._lose(worker, f"{self.name(sender)} cannot reach {self.name(peer)}: {why}")
            if not self._watching:
                return

    async def _watch(self) -> None:
        # Counted in ticks, so that a coordinator that was itself stopped blames nobody.
        heard, quiet = [-1] * len(self.members), [0] * len(self.members)
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            for worker in self.alive():
                member = self.members[worker]
                quiet[worker] = quiet[worker] + 1 if member.heard == heard[worker] else 0
                heard[worker] = member.heard
                if quiet[worker] * _TICK_SECONDS >= self._config.lost_after:
                    self._lose(worker, f"it was silent for {self._config.lost_after:g} s")
