"""All that a worker has for one placement or one job, and gives up when that ends."""

import os
import threading
from contextlib import suppress

from netcdc import tasks
from netcdc.control.jobs import AbandonAttempt, SetEnvironment
from netcdc.control.node import Node
from netcdc.exchange.store import Kind
from netcdc.transport import sockets
from netcdc.usercode import environment
from netcdc.worker.datasets import DatasetService
from netcdc.worker.jobs import JobService
from netcdc.worker.reader import Reader
from netcdc.worker.writer import Writer

_NICENESS = 5


class WorkerOperation:
    """Whatever runs the job's code or waits for a disk goes to one thread, in the order asked.

    That thread takes buffers and returns buffers. It never touches the store, so one that is
    stuck in a job's code can be left behind.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._thread = thread = tasks.Background()
        # An operation that ends at once interrupts this call, which is nothing to log.
        thread.call(_yield_to_sockets).add_done_callback(lambda done: done.exception())
        self._reader, self._writer = Reader(node, thread), Writer(node, thread)
        self._datasets = DatasetService(node, thread)
        services = self._reader, self._writer, self._datasets, JobService(node, thread)
        self._handlers = [handler for service in services for handler in service.handlers()]
        self._handlers.append(AbandonAttempt.served_by(self._abandon))
        self._handlers.append(SetEnvironment.served_by(self._set_environment))
        self._own_environment: environment.Variables = {}
        node.server.add(self._handlers)

    def end(self) -> None:
        """The coordinator has ended the operation, with success or not."""
        self._writer.keep_old_output()
        self.close()

    def close(self) -> None:
        self._node.server.remove(self._handlers)
        self._thread.interrupt()
        self._writer.close()
        self._datasets.close()
        self._reader.close()
        environment.apply(self._own_environment)

    def _set_environment(self, call: SetEnvironment) -> None:
        self._own_environment = environment.apply(call.variables)

    def _abandon(self, call: AbandonAttempt) -> None:
        self._node.server.cancel(self._handlers)
        self._node.store.drop(self._node.operation, set(Kind))


def _yield_to_sockets() -> None:
    if sockets.LINUX:  # Where a thread has a priority of its own.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)
