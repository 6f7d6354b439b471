"""The `netcdc` process: its signals, its standard output and its exit."""

import errno
import os
import signal
import sys
from types import FrameType

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """SIGTERM cleans up as Ctrl-C does, through whichever handler the event loop has set."""
    if callable(handler := signal.getsignal(signal.SIGINT)):
        handler(number, frame)
        return
    # A shell's & leaves Ctrl-C ignored. Raised here, a protocol's callback could swallow it.
    try:
        loop = sys.modules["asyncio"].get_running_loop()
    except (KeyError, AttributeError, RuntimeError):
        raise KeyboardInterrupt from None
    loop.call_soon_threadsafe(signal.default_int_handler, number, None)


def main() -> None:
    signal.signal(signal.SIGTERM, _interrupt)
    # netcdc does no large matrix products, and idle BLAS threads cost every worker its start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        from netcdc.cli.program import run_program  # Here, so that Ctrl-C is caught meanwhile.

        status = run_program()
        print(end="", flush=True)
    except KeyboardInterrupt:
        sys.exit("netcdc: Interrupted.")
    except OSError as error:
        if error.errno not in _CANNOT_WRITE or error.filename:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more as it exits.
        if error.errno == errno.EPIPE:  # The reader has all that it wants.
            sys.exit(1)
        sys.exit(f"netcdc: Cannot write the output: {error.strerror}.")
    sys.exit(status)
