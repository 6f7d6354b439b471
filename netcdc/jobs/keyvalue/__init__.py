"""Key/value jobs: plain Python mappers and reducers, run as the rounds of a block job."""

from netcdc.jobs.keyvalue.context import StageContext
from netcdc.jobs.keyvalue.stages import Stage, chain, keyvalue

__all__ = ["Stage", "StageContext", "chain", "keyvalue"]
