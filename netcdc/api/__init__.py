"""Running jobs from Python. The command line is a thin layer over this."""

from netcdc.api.requests import prepare
from netcdc.api.results import Result
from netcdc.api.running import run, run_async

__all__ = ["Result", "prepare", "run", "run_async"]
