"""Every error that netcdc raises on purpose, sorted by whose fault it is.

NetcdcError
├── InputError       the user's options or files                    exit status 2
│   └── NoSuchScheme valid options that no design or scheme fits
│       └── TooLarge one fits, but is past a stated limit
└── RunError         the run could not finish                       exit status 1
    ├── JobError     the job's own code raised
    ├── CheckError   a plan, digest or byte count did not check out
    ├── NetworkError a port, a peer or the lab's network
    └── WorkerLost   a worker died, froze or was cut off

A message names the thing, the value and the remedy.
"""

import difflib
from collections.abc import Iterable


class NetcdcError(Exception):
    exit_status = 1


class InputError(NetcdcError):
    exit_status = 2


class NoSuchScheme(InputError):
    """No design or scheme has these parameters. A sweep skips such a point."""


class TooLarge(NoSuchScheme):
    """The design or plan exists, but is past a stated limit."""


class RunError(NetcdcError):
    pass


class JobError(RunError):
    pass


class CheckError(RunError):
    pass


class NetworkError(RunError):
    pass


class WorkerLost(RunError):
    pass


_KINDS = {
    kind.__name__: kind
    for root in (InputError, NoSuchScheme, RunError)
    for kind in (root, *root.__subclasses__())
}


def rebuild(kind: str, message: str) -> NetcdcError:
    """The error that another process reported by its class name."""
    return _KINDS.get(kind, RunError)(message)


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """An error for a name that is not among `known`, suggesting the nearest."""
    names = list(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return InputError(f"Unknown {what} {name!r}. {hint}")


def as_utf8(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8, and the strings in a message must be."""
    return text.encode(errors="backslashreplace").decode()
