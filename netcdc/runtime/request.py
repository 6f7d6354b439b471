"""All that a coordinator needs. It can be pickled, so a coordinator can run inside a lab."""

from dataclasses import dataclass

from netcdc.config import Config
from netcdc.jobs.job import Job
from netcdc.schemes import Choice


@dataclass(frozen=True)
class Request:
    config: Config
    job: Job
    choice: Choice
    planning_seconds: float
    began: float  # When the user asked, by the monotonic clock.
