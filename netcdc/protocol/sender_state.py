"""What a sender knows of each receiver and channel: what was sent, asked about, and reported."""

import math
from dataclasses import dataclass, field

from netcdc.protocol.congestion import Delays, FarWindow, Flight
from netcdc.protocol.feedback import ReportReader
from netcdc.protocol.outgoing import Outgoing


@dataclass(slots=True)
class Unanswered:
    """Requests to report, since the last answer."""

    count: int = 0
    first: float = 0.0
    last: float = -math.inf

    def add(self, now: float) -> None:
        self.first = self.first if self.count else now
        self.last = now
        self.count += 1


@dataclass(slots=True, eq=False)
class ReceiverPath:
    """One receiver. Its reports cover all the channels on which it has news."""

    receiver: int
    reader: ReportReader
    window: FarWindow
    delays: Delays = field(default_factory=Delays)
    asks: Unanswered = field(default_factory=Unanswered)
    busy: int = 0  # How many of its channels have something to send.
    unasked: int = 0  # Bytes sent since it was last asked to report.
    sent_at: float = 0.0
    # The last bursts that it was asked about and has reported on, by their `SentBurst.in_all`.
    asked: int = 0
    reported: int = 0


@dataclass(slots=True)
class ChannelMember:
    """One receiver on one channel."""

    path: ReceiverPath
    ask_flag: int  # The flag that asks it to report.
    burst_number: int = 0  # The last that it has seen.
    owed: int = 0  # The last that it must report on. Repairs and polls for others do not count.
    passed: int = 0  # The channel's bytes up to that burst.
    polls: Unanswered = field(default_factory=Unanswered)

    def expect(self, burst_number: int, size: int, now: float) -> None:
        self.owed = burst_number
        self.path.unasked += size
        self.path.sent_at = now

    def pass_to(self, burst_number: int, passed: int, now: float) -> None:
        """Take the bursts up to `burst_number` out of flight, whether they arrived or not."""
        self.path.window.release(passed - self.passed, now)
        self.burst_number, self.passed, self.polls.count = burst_number, passed, 0


@dataclass(slots=True)
class SentBurst:
    """One burst."""

    at: float
    on_channel: int  # Bytes so far.
    in_all: int
    near: Flight
    far: dict[int, Flight]
    first_delay: float | None = None


@dataclass(slots=True, eq=False)
class SenderChannel:
    """One channel's bursts, numbered from 1, and how far each receiver has seen them."""

    out: Outgoing
    members: dict[int, ChannelMember]
    burst_number: int = 0
    sent: int = 0
    # The channel whose turn is lowest goes first. It grows by the share of its backlog that a
    # channel sends, so channels of any size finish together and none is left to run alone.
    turn: float = 0.0
    backlog: int = 0  # Submitted since it was last idle.
    log: dict[int, SentBurst] = field(
        default_factory=dict
    )  # By burst number, until all have seen it.
    check_at: float = 0.0  # When to look for overdue reports.

    def is_open(self) -> bool:
        for member in self.members.values():
            window = member.path.window
            if window.flight >= window.size:
                return False
        return self.out.can_send
