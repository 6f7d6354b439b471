"""The ways that input reaches its holders."""

from netcdc.config import Config
from netcdc.errors import InputError
from netcdc.jobs.formats import Array
from netcdc.jobs.job import Job
from netcdc.mapreduce.inputs.base import Input, OpenInput
from netcdc.mapreduce.inputs.central import Generated, SentByCoordinator, Shared
from netcdc.mapreduce.inputs.local import Local
from netcdc.plans.plan import Plan
from netcdc.storage.own_output import OwnOutput

__all__ = ["Input", "OpenInput", "find_input", "names_input"]


def _kinds(config: Config) -> int:
    return bool(config.input) + (config.records is not None) + bool(config.local_input)


def names_input(config: Config) -> bool:
    return _kinds(config) > 0


def find_input(job: Job, config: Config, plan: Plan, own: OwnOutput) -> Input:
    """Checks what can be checked before any worker starts."""
    if _kinds(config) > 1:
        raise InputError("Give only one of --input PATH, --records N and --local-input GLOB.")
    if not _kinds(config):
        raise InputError(
            "Give one of --input PATH, --records N, --local-input GLOB and --dataset DIR."
        )
    if config.local_input:
        if isinstance(job.reads, Array):
            raise InputError(
                f"The rows of {job.name} have an order. Use --input, not --local-input."
            )
        return Local(own)
    if config.records is not None:
        return Generated(job, config)
    return (Shared if config.shared_fs else SentByCoordinator)(job, config, plan, own)
