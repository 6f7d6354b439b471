"""Who must report, and when.

If every receiver reported on every burst, feedback would outgrow the payload at a few hundred
workers. So a burst asks only those that are due, and a report covers all of a receiver's channels.
"""

import math

from netcdc.protocol.sender_state import ChannelMember, ReceiverPath, SenderChannel, SentBurst

REPORT_BYTES = 192_000  # The most that a receiver gets between reports.
MAX_POLL_GAP = 0.1


def due(channel: SenderChannel) -> list[ChannelMember]:
    """Those with half a window unreported, or to whom nothing more can be sent for now."""
    stalled = channel.out.has_work and not channel.out.can_send
    members = channel.members.values()
    return [m for m in members if _is_due(m.path) or (stalled and m.path.unasked)]


def _is_due(path: ReceiverPath) -> bool:
    window = path.window
    if path.busy and window.flight < window.size:
        return path.unasked >= min(window.size / 2, REPORT_BYTES)
    return path.unasked > 0


def with_quickest(channel: SenderChannel, asked: list[ChannelMember]) -> list[ChannelMember]:
    """The near window must not wait for a receiver that is behind with its reports."""
    quickest = min(channel.members.values(), key=lambda m: (m.path.asks.count, -m.path.unasked))
    fewest = quickest.path.asks.count
    return asked if any(m.path.asks.count == fewest for m in asked) else [*asked, quickest]


def overdue(
    channel: SenderChannel, peer_scale: float, trip: float, now: float
) -> tuple[list[ChannelMember], float]:
    """Those that must be polled about this channel, and when to look again.

    `peer_scale` stretches the waits of a sender that has many peers.
    `trip` is the sender's latest round trip. A receiver's own may be from before a queue grew.
    """
    behind = [
        member for member in channel.members.values() if member.burst_number < channel.burst_number
    ]
    again = math.inf
    for member in behind:
        timeout = max(member.path.delays.timeout, 1.5 * trip)
        deadline = _deadline(member, channel.log[member.owed], timeout, peer_scale)
        if deadline <= now:  # The same poll may as well repeat the others' unanswered requests.
            return [other for other in behind if other is member or not other.path.unasked], now
        # A report on another channel can bring the deadline forward.
        again = min(again, deadline, now + timeout)
    return [], again


def _deadline(member: ChannelMember, owed: SentBurst, timeout: float, peer_scale: float) -> float:
    path = member.path
    if path.reported > owed.in_all:  # It has seen a later burst, so this one was lost.
        return owed.at + _retry_gap(timeout, member.polls.count, peer_scale)
    if path.asked >= owed.in_all:
        return path.asks.last + _retry_gap(timeout, path.asks.count - 1, peer_scale)
    if _is_due(path):
        return owed.at
    # Another of its channels should ask it before long. With more peers, that takes longer.
    return path.sent_at + peer_scale * max(2 * timeout, MAX_POLL_GAP)


def _retry_gap(timeout: float, failures: int, peer_scale: float) -> float:
    """The first few failures are more likely chance than a queue, so backing off starts late."""
    return max(timeout, min(timeout * (failures - 2), peer_scale * MAX_POLL_GAP))
