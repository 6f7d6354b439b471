"""The calls of a worker's life: joining, staying alive and leaving."""

import os
import platform
import socket
from typing import Self

from netcdc import __version__
from netcdc.control.message import Call


class Hello(Call[None]):
    """A worker's first message. Every version begins it alike, so that a mismatch can be named."""

    netcdc: str
    python: str
    machine: str
    pid: int = 0
    wish: int | None = None  # The worker that it asks to be.
    badge: str = ""  # Its heartbeat shows the same one.
    platform: dict[str, str] = {}  # From `platforms`. It needs numpy, so only workers add it.

    @classmethod
    def of_this_process(cls, index: int | None = None) -> Self:
        python, badge = platform.python_version(), os.urandom(8).hex()
        return cls(__version__, python, socket.gethostname(), os.getpid(), index, badge)

    def mismatch(self) -> str | None:
        """Why a worker that sent this cannot work for this process, if it cannot."""
        mine = platform.python_version()
        if self.netcdc != __version__:
            return f"has netcdc {self.netcdc}, not {__version__}. Install the same version there"
        if self.python.split(".")[:2] != mine.split(".")[:2]:  # Jobs travel as bytecode.
            return f"runs Python {self.python}, not {mine}. Use the same minor version there"
        return None


class Welcome(Call[None]):
    patience: float  # Seconds for which the worker waits for a silent coordinator.
    memory: int  # Bytes that its spool may hold.
    spill: str | None


class Heartbeat(Call[None]):
    """The first message on the connection of a worker's heartbeat. Each beat is a `Sent`."""

    badge: str


class Sent(Call[None]):
    """The bytes of a control connection that its other end cannot count for itself."""

    resent: int
    headers: int


class Clock(Call[float]):
    """Answers with the worker's monotonic clock."""


class Echo(Call[bytes]):
    padding: bytes


class Dismiss(Call[None]):
    error: str | None  # None if the worker is to exit with success.
