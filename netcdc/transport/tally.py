"""What one process has handed to its sockets, by account and by kind of byte."""

from collections import Counter

SHUFFLE = "shuffle"
RECOVERY = "recovery"  # What a lost worker makes the others send.
PLACEMENT = "placement"
OUTPUT = "output"
CONTROL = "control"
ACCOUNTS = (SHUFFLE, RECOVERY, PLACEMENT, OUTPUT, CONTROL)

CODED = "coded"  # The first copy of a message's own bytes: payload and padding.
COPIES = "copies"
FRAMING = "framing"
REPAIR = "repair"
FEEDBACK = "feedback"
HEADERS = "headers"
KINDS = (CODED, COPIES, FRAMING, REPAIR, FEEDBACK, HEADERS)

DATAGRAM_HEADERS = 14 + 20 + 8  # Ethernet, IPv4, UDP.

Tally = Counter[tuple[str, str]]


def total(tally: Tally, account: str) -> int:
    return sum(tally[account, kind] for kind in KINDS)
