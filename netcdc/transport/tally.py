"""What one process has handed to its sockets, by account and by kind of byte."""

from collections import Counter

# Accounts. RECOVERY is what a lost worker makes the others send.
SHUFFLE, RECOVERY, PLACEMENT, OUTPUT, CONTROL = ACCOUNTS = (
    "shuffle", "recovery", "placement", "output", "control",
)  # fmt: skip
# Kinds. CODED is the first copy of a message's own bytes: payload and padding.
CODED, COPIES, FRAMING, REPAIR, FEEDBACK, HEADERS = KINDS = (
    "coded", "copies", "framing", "repair", "feedback", "headers",
)  # fmt: skip

DATAGRAM_HEADERS = 14 + 20 + 8  # Ethernet, IPv4, UDP.

Tally = Counter[tuple[str, str]]


def total(tally: Tally, account: str) -> int:
    return sum(tally[account, kind] for kind in KINDS)
