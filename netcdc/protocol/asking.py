"""Who must report, and when.

If every receiver reported on every burst, feedback would outgrow the payload at a few hundred
workers. So a burst asks only those that are due, and a report covers all of a receiver's channels.
"""

from netcdc.protocol.progress import Channel, Member, Path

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


def overdue(channel: Channel, crowd: float, now: float) -> list[Member]:
    """Those that must be polled about this channel. In a larger `crowd`, turns come round later."""
    late = []
    for member in channel.members.values():
        if member.stamp == channel.stamp:
            continue
        path, last = member.path, channel.log[member.owed].in_all
        if path.reported > last:  # It has seen a later burst, so this one was lost.
            deadline = member.polls.last + _patience(member, member.polls.count)
        elif path.asked >= last:
            deadline = path.asks.last + _patience(member, path.asks.count - 1)
        elif _is_due(path):
            deadline = now
        else:  # A burst on another of its channels should ask it before long.
            deadline = path.sent_at + crowd * max(2 * path.delays.timeout, MAX_POLL_GAP)
        if deadline <= now:
            late.append(member)
    return late


def _patience(member: Member, failures: int) -> float:
    timeout = member.path.delays.timeout
    return max(timeout, min(timeout * failures, MAX_POLL_GAP))
