"""What a lab's owner and the lab's own processes say to each other, through `netcdc.pipes`."""

from netcdc.lab.network import Network
from netcdc.pipes import Message


class Up(Message, frozen=True):
    """The first message of each of those processes."""


class Stop(Message, frozen=True):
    """Closing the input would do, were it not that a fork of the owner may keep it open."""


class Pid(Message, frozen=True):
    """Of a container's program, which the switch can see."""

    pid: int


class Wire(Message, frozen=True):
    network: Network
    namespaces: list[str]  # The hosts'. Without any, the switch makes them.


class Wired(Message, frozen=True):
    namespaces: list[str]


class Captured(Message, frozen=True):
    missed: int  # Frames that came too fast.
