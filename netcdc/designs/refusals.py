"""Refusing a design or plan by its size, before any of it is built."""

from netcdc.errors import TooLarge

MAX_WORKERS = 1024


def refuse_above(limit: int, count: int, what: str, subject: str = "The plan") -> None:
    if count > limit:
        amount = f"{count:,}" if count < 10**18 else "over 10^18"
        raise TooLarge(f"{subject} needs {amount} {what}; the limit is {limit:,}.")
