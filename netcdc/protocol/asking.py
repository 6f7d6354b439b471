"""Who must report, and when.

If every receiver reported on every burst, feedback would outgrow the payload at a few hundred
workers. So a burst asks only those that are due, and a report covers all of a receiver's channels.
"""

import math

from netcdc.protocol.records import Channel, Member, Path, Sent

REPORT_BYTES = 192_000  # The most that a receiver gets between reports.
MAX_POLL_GAP = 0.1


def due(channel: Channel) -> list[Member]:
    """Those with half a window unreported, or to whom nothing more can be sent for now."""
    stalled = channel.out.has_work and not channel.out.can_send
    members = channel.members.values()
    return [m for m in members if _is_due(m.path) or (stalled and m.path.unasked)]


def _is_due(path: Path) -> bool:
    window = path.window
    if path.busy and window.flight < window.size:
        return path.unasked >= min(window.size / 2, REPORT_BYTES)
    return path.unasked > 0


def with_a_quick_one(channel: Channel, asked: list[Member]) -> list[Member]:
    """The near window must not wait for a receiver that is behind with its reports."""
    quickest = min(channel.members.values(), key=lambda m: (m.path.asks.count, -m.path.unasked))
    fewest = quickest.path.asks.count
    return asked if any(m.path.asks.count == fewest for m in asked) else [*asked, quickest]


def overdue(channel: Channel, crowd: float, trip: float, now: float) -> tuple[list[Member], float]:
    """Those that must be polled about this channel, and when to look again.

    `trip` is the sender's latest round trip. A receiver's own may be from before a queue grew.
    """
    behind = [member for member in channel.members.values() if member.stamp < channel.stamp]
    again = math.inf
    for member in behind:
        timeout = max(member.path.delays.timeout, 1.5 * trip)
        deadline = _deadline(member, channel.log[member.owed], timeout, crowd)
        if deadline <= now:  # The same poll may as well repeat the others' unanswered requests.
            return [other for other in behind if other is member or not other.path.unasked], now
        # A report on another channel can bring the deadline forward.
        again = min(again, deadline, now + timeout)
    return [], again


def _deadline(member: Member, owed: Sent, timeout: float, crowd: float) -> float:
    path = member.path
    if path.reported > owed.in_all:  # It has seen a later burst, so this one was lost.
        return owed.at + _patience(timeout, member.polls.count, crowd)
    if path.asked >= owed.in_all:
        return path.asks.last + _patience(timeout, path.asks.count - 1, crowd)
    if _is_due(path):
        return owed.at
    # Another of its channels should ask it before long. In a larger crowd, that takes longer.
    return path.sent_at + crowd * max(2 * timeout, MAX_POLL_GAP)


def _patience(timeout: float, failures: int, crowd: float) -> float:
    """The first few failures are more likely chance than a queue, so backing off starts late."""
    return max(timeout, min(timeout * (failures - 2), crowd * MAX_POLL_GAP))
