"""A coordinator and its workers in one event loop, with no process, socket, thread or real time.

Only the sockets, the meshes and the threads are stand-ins. All that they would do is an event in
one queue, and nothing happens unless a test drives it. The order of events follows from a seed, so
"at moment 17" names the same state in every run.
"""

import asyncio
import random
from collections import Counter, deque
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial
from types import SimpleNamespace
from unittest import mock

import pytest

from harness import CONFIGS
from netcdc.cluster.running import run_cluster
from netcdc.config import Config
from netcdc.control.connection import Connection
from netcdc.control.joining import Sent
from netcdc.control.message import Server
from netcdc.mapreduce.coordinator import Coordinator
from netcdc.protocol import frames
from netcdc.transport.inbox import Inbox
from netcdc.transport.peers import Endpoint
from netcdc.transport.tally import CODED
from netcdc.worker.worker import Worker

HOST = "127.0.0.1"
TICK = 0.25
_TURNS_TO_SETTLE = 20
_TURNS_TO_HANG = 5000

SCHEMES = [
    {"design": "pg:2,2"},
    {"design": "pg:2,3"},
    {"design": "pg:3,2"},
    {"design": CONFIGS / "example4.design.yaml"},
    {"design": CONFIGS / "example4.design.yaml", "scheme": "design-tight"},
    {"design": "paley:11", "scheme": "design-tight"},
    {"design": "td:3,4,2", "scheme": "subsets", "strength": 3},
    {"design": "td:3,4,2", "scheme": "subsets-swapped", "strength": 3},
    {"design": "pg:2,2", "scheme": "symmetric"},
    {"design": "pg:2,2", "scheme": "uncoded-multicast"},
    {"design": "pg:2,2", "scheme": "uncoded-unicast"},
    {"workers": 7, "scheme": "classic"},
    {"workers": 7, "scheme": "li", "replicas": 3},
    {"workers": 5, "scheme": "li", "replicas": 3, "reducers": 2},
    {"workers": 6, "scheme": "hypercube", "replicas": 3},
    {"workers": 6, "scheme": "pda", "replicas": 3, "reducers": 2},
    {"workers": 10},
    {"workers": 5, "replicas": 2, "scheme": f"{CONFIGS}/my_scheme.py:build"},
]
each_scheme = pytest.mark.parametrize(
    "scheme", SCHEMES, ids=lambda scheme: scheme.get("scheme", "chosen").rpartition("/")[2]
)


class Events:
    """Events in one lane keep their order. Those in different lanes come in any order."""

    def __init__(self, seed=0):
        self.moment = 0  # How many have happened.
        self._chance = random.Random(seed)
        self._lanes = {}
        self._cues = {}

    def post(self, event, lane=None):
        self._lanes.setdefault(lane or object(), deque()).append(event)

    def after(self, count, action):
        """Act when so many more events have happened."""
        self._cues[self.moment + count] = action

    async def drive(self, work):
        """Let events happen until `work` is done, and give its result."""
        work, idle = asyncio.ensure_future(work), 0
        while not work.done():
            idle = 0 if await self._turn() else idle + 1
            assert idle < _TURNS_TO_HANG, "It waits for something that will never happen."
        return work.result()

    async def settle(self):
        """Let all that is under way happen."""
        idle = 0
        while idle < _TURNS_TO_SETTLE:
            idle = 0 if await self._turn() else idle + 1

    async def _turn(self):
        await asyncio.sleep(0)
        if not self._lanes:
            return False
        self._cues.pop(self.moment, lambda: None)()
        self.moment += 1
        lane = self._chance.choice(list(self._lanes))
        event = self._lanes[lane].popleft()
        if not self._lanes[lane]:
            del self._lanes[lane]
        event()
        return True


class Wire(asyncio.Transport):
    """One end of a connection. What it wrote before it closed still arrives."""

    def __init__(self, events, near, far, piece):
        super().__init__({"peername": (HOST, 1), "sockname": (HOST, 1)})
        self._events, self._near, self.far, self._piece = events, near, far, piece
        self._is_closed = False

    def is_closing(self):
        return self._is_closed

    def write(self, data):
        size = self._piece or len(data)
        for start in range(0, len(data), size):
            self._events.post(partial(self._arrive, data[start : start + size]), self)

    def abort(self):
        if not self._is_closed:
            self._is_closed = True
            asyncio.get_running_loop().call_soon(self._near.connection_lost, None)
            self._events.post(self.far.transport.abort, self)

    def _arrive(self, data):
        if not self.far.transport.is_closing():
            self.far.data_received(data)


def join(events, one, other, piece=None):
    """Connect two Connections. Bytes arrive `piece` at a time, or else as they were written."""
    one.transport = Wire(events, one, other, piece)
    other.transport = Wire(events, other, one, piece)


class Mesh:
    """Each receiver gets its copy of a message at a moment of its own, unless an end has closed."""

    def __init__(self, world, node, peers, settings, ports, token, guard, **notices):
        self.node, self.is_open, self.notices = node, True, SimpleNamespace(**notices)
        self.channels = {}
        self.inbox = Inbox()
        self._world, self._key, self._tally = world, settings.key, Counter()
        world.meshes.append(self)

    def add_channels(self, channels):
        self.channels |= {(channel.sender, channel.id): channel for channel in channels}

    def send(self, channel_id, tag, message):
        assert len(message)
        channel = self.channels[self.node, channel_id]
        self._tally[channel.account, CODED] += len(message)
        self._world.on_send(channel)
        for receiver in channel.receivers:
            self._world.post(partial(self._deliver, receiver, channel, tag, message))

    def _deliver(self, receiver, channel, tag, message):
        for mesh in self._world.meshes if self.is_open else ():
            if (mesh._key, mesh.node) == (self._key, receiver):
                assert (self.node, channel.id) in mesh.channels
                [frame] = frames.cut(channel.id, 0, tag, message.data, len(message))
                mesh.inbox.add(self.node, frame)

    def expect(self, sender, channel, tag):
        return self.inbox.expect(sender, channel, tag)

    def forget(self, peer):
        self.inbox.give_up(peer)

    async def probe(self):
        pass

    def tallies(self):
        return {"multicast": self._tally}

    def facts(self):
        return {"rejected_datagrams": 0, "rejected_connections": 0}

    def close(self):
        self.is_open = False
        self._world.meshes.remove(self)


class Thread:
    def __init__(self, events):
        self._events = events

    def call(self, function, /, *args, **kwargs):
        future = asyncio.get_running_loop().create_future()

        def make():
            if not future.cancelled():
                try:
                    future.set_result(function(*args, **kwargs))
                except Exception as error:
                    future.set_exception(error)

        self._events.post(make, self)
        return future

    def close(self):
        pass

    interrupt = close


class Ports:
    endpoint = Endpoint(HOST, 1, 1, 1)
    data = SimpleNamespace(getsockname=lambda: (HOST, 1))

    def close(self):
        pass


class World(Events):
    """Worker i asks for seat i."""

    def __init__(self, seed):
        super().__init__(seed)
        self.now = 0.0
        self.workers, self.connections = [], []
        self.meshes = []  # The open ones.
        self.on_send = lambda channel: None
        self.door = self.cluster = self.pool = self.coordinator = None

    def dial(self):
        """A new connection to the coordinator."""
        near, far = Connection(Server(lambda _: None)), self.door.make()
        join(self, near, far)
        self.door.admit(far)
        return near

    def start_worker(self):
        connection, heartbeat = self.dial(), SimpleNamespace(start=lambda *_: None)
        worker = Worker(connection, "token", len(self.workers), heartbeat)
        connection.closed.add_done_callback(lambda _: worker.close())
        self.workers.append(worker)
        self.connections.append(connection)
        return worker

    def kill(self, *workers):
        for worker in workers:
            self.connections[worker].drop()

    def node(self, number):
        return self.pool.own if number == len(self.pool.members) else self.workers[number]._node

    def mesh(self, number):
        return self.node(number).mesh

    def stored(self):
        """How many sets of buffers the living nodes hold."""
        return sum(len(self.node(n).store) for n in [*self.pool.alive(), self.pool.coordinator])

    async def pass_time(self, seconds, silent=()):
        """All workers but the `silent` ones show signs of life meanwhile."""
        for _ in range(round(seconds / TICK)):
            for worker, connection in enumerate(self.connections):
                if worker not in silent:
                    connection.tell(Sent(0, 0))
            await self.settle()
            self.now += TICK
            await self.settle()

    def _open_acceptor(self, listener, context, make, admit, patience):
        self.door = SimpleNamespace(
            make=make, admit=admit, address=(HOST, 1), rejected=0, unfinished=0, close=lambda: None
        )
        return self.door


@contextmanager
def new_world(seed=0):
    """An error that reaches the event loop fails the test."""
    world, loop, unhandled = World(seed), asyncio.get_running_loop(), []
    stand_ins = {
        "asyncio.to_thread": lambda *call: Thread(world).call(*call),
        "netcdc.tasks.Background": partial(Thread, world),
        "netcdc.cluster.join.tls_context": lambda *_, **__: None,
        "netcdc.transport.tcp.Acceptor": world._open_acceptor,
        "netcdc.transport.mtu.Prober": lambda _: None,
        "netcdc.transport.udp.path_mtu": lambda _: None,
        "netcdc.transport.timeouts.give_up_after": lambda *_: None,
        "netcdc.control.node.Mesh": partial(Mesh, world),
        "netcdc.control.node.Ports.bind": lambda *_: Ports(),
        "netcdc.exchange.exchange._TURN_SECONDS": -1,  # It lets others in wherever it may.
        "netcdc.worker.operation._yield_to_sockets": lambda: None,
        "netcdc.worker.memory.reset_peak": lambda: None,
        "netcdc.worker.memory.peak": lambda: 0,
    }
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(mock.patch(name, stand_in))
        stack.enter_context(mock.patch.object(loop, "time", lambda: world.now))
        loop.set_exception_handler(lambda _, context: unhandled.append(context))
        yield world
    assert not unhandled


def opening(size, **options):
    """The cluster's context, which waits for `size` workers."""
    config = Config.from_options(options)
    return run_cluster(None, "token", size, config, asyncio.Event().wait)


@asynccontextmanager
async def cluster_of(size, seed=0, **options):
    """A world in which the workers have joined. `options` are the cluster's."""
    with new_world(seed) as world:
        context = opening(size, **options)
        starting = asyncio.ensure_future(context.__aenter__())
        await asyncio.sleep(0)
        for _ in range(size):
            world.start_worker()
        world.cluster = await world.drive(starting)
        world.pool = world.cluster.pool
        world.coordinator = Coordinator(partial(asyncio.sleep, 0, world.cluster))
        await world.coordinator.start(lambda _: None)
        await world.settle()
        try:
            yield world
        finally:
            await world.drive(context.__aexit__(None, None, None))
            await world.settle()
