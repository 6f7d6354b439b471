"""Errors for options that are well formed, but for which nothing can be built."""

from netcdc.errors import InputError

MAX_WORKERS = 1024


class NoSuchScheme(InputError):
    """No design or scheme has these parameters. A sweep skips such a point."""


class TooLarge(NoSuchScheme):
    """The design or plan exists, but is past a stated limit."""


def refuse_above(limit: int, count: int, what: str, subject: str = "The plan") -> None:
    if count > limit:
        amount = f"{count:,}" if count < 10**18 else "over 10^18"
        raise TooLarge(f"{subject} needs {amount} {what}; the limit is {limit:,}.")
