"""How netcdc talks to its own subprocesses: typed messages as lines on standard input and output.

A message is the line `netcdc-NAME JSON`, where JSON is the array of its fields. Other lines, such
as a login's banner, can be told from it. Every subprocess keeps the same rules:

- It reports an error as a `Failed` message, which `receive` raises at the other end.
- What its own code prints goes to standard error.
- It ends when its input closes, which also happens when its parent is killed. Only a standing lab
  is meant to stay.
"""

import io
import os
import select
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import Popen
from typing import IO, Self, TypeVar

import msgspec

from netcdc import errors
from netcdc.errors import NetcdcError, RunError


class Message(msgspec.Struct, array_like=True, frozen=True):
    def line(self) -> bytes:
        return _prefix(type(self)) + msgspec.json.encode(self) + b"\n"


class Failed(Message, frozen=True):
    kind: str
    text: str


M = TypeVar("M", bound=Message)


def _prefix(kind: type[Message]) -> bytes:
    return f"netcdc-{kind.__name__.lower()} ".encode()


def parse(line: bytes, *kinds: type[M]) -> M | None:
    """The message on this line, if it is of one of the `kinds`. A `Failed` one is raised."""
    if failed := _decode(line, Failed):
        raise errors.rebuild(failed.kind, failed.text)
    return next(filter(None, (_decode(line, kind) for kind in kinds)), None)


def _decode(line: bytes, kind: type[M]) -> M | None:
    if not line.startswith(prefix := _prefix(kind)):
        return None
    try:
        return msgspec.json.decode(line.removeprefix(prefix), type=kind)
    except msgspec.ValidationError as error:
        raise RunError(f"Cannot read a subprocess's {kind.__name__} message: {error}.") from None
    except msgspec.DecodeError:  # Cut short, or printed by someone else.
        return None


def send(child: Popen[bytes], message: Message) -> None:
    """For a child that answers nothing. If it has ended, whoever watches it says so."""
    assert child.stdin
    Pipe(io.BytesIO(), child.stdin).send(message)


def from_parent(kind: type[M]) -> M | None:
    """For a subprocess that answers nothing. None if the parent has gone."""
    return Pipe(sys.stdin.buffer, io.BytesIO()).receive(kind)


class Pipe:
    """Either end. Any thread may send, and one at a time may receive."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._sending = threading.Lock()

    @classmethod
    def to_child(cls, child: Popen[bytes]) -> Self:
        assert child.stdin and child.stdout
        return cls(child.stdout, child.stdin)

    def send(self, message: Message) -> bool:
        """Returns False if the other end has gone, as `receive` will say too."""
        with self._sending, suppress(BrokenPipeError, ValueError):
            self._outgoing.write(message.line())
            self._outgoing.flush()
            return True
        return False

    def fail(self, error: NetcdcError) -> None:
        self.send(Failed(type(error).__name__, errors.as_utf8(str(error))))

    def receive(self, *kinds: type[M]) -> M | None:
        """The next message of these kinds, or None once the other end has closed."""
        while line := self._incoming.readline():
            if (message := parse(line, *kinds)) is not None:
                return message
        return None

    def expect(self, kind: type[M], failure: NetcdcError) -> M:
        """The very next line, which must be of this kind.

        Unlike `receive`, it does not wait for ever for a program that speaks another protocol.
        """
        if (message := parse(self._incoming.readline(), kind)) is None:
            raise failure
        return message


@contextmanager
def to_parent() -> Iterator[Pipe]:
    """The body of a subprocess's main. An error in it goes to the parent, and ends the process."""
    outgoing = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    parent = Pipe(sys.stdin.buffer, outgoing)
    try:
        yield parent
    except NetcdcError as error:
        parent.fail(error)
        sys.exit(error.exit_status)


def kill_when_input_closes(grace: float) -> None:
    """For a subprocess whose code may keep Python's lock, so that no thread of it could end it.

    Call it before any thread starts. It returns in a fork. The first process only watches that one,
    and kills it if it is still there `grace` seconds after the input has closed.
    """
    ended, alive = os.pipe()
    if not (child := os.fork()):
        os.close(ended)
        return
    os.close(alive)
    watched = select.poll()
    for descriptor in (sys.stdin.fileno(), ended):
        watched.register(descriptor, select.POLLHUP)  # Not POLLIN: the input is the fork's to read.
    watched.poll()
    if not select.select([ended], [], [], grace)[0]:
        os.kill(child, signal.SIGKILL)
    os._exit(bool(os.waitpid(child, 0)[1]))
