"""The ways that input reaches its holders."""

from netcdc.config import Config
from netcdc.errors import InputError
from netcdc.jobs.formats import Array
from netcdc.jobs.job import Job
from netcdc.plans.plan import Plan
from netcdc.runtime.inputs.base import Input
from netcdc.runtime.inputs.central import AtCoordinator, Generated, Sent, Shared
from netcdc.runtime.inputs.local import Local
from netcdc.runtime.own_output import OwnOutput

__all__ = ["AtCoordinator", "Input", "find_input"]


def find_input(job: Job, config: Config, plan: Plan, own: OwnOutput) -> Input:
    """Checks what can be checked before any worker starts."""
    kinds = (bool(config.input), config.records is not None, bool(config.local_input))
    if sum(kinds) != 1:
        raise InputError(
            f"Give {'only ' * any(kinds)}one of --input PATH, --records N and --local-input GLOB."
        )
    if config.local_input:
        if isinstance(job.reads, Array):
            raise InputError(
                f"The rows of {job.name} have an order. Use --input, not --local-input."
            )
        return Local(config, own)
    if config.duplicates:
        raise InputError("--duplicates is about the files of --local-input. Leave it out.")
    if config.records is not None:
        return Generated(job, config)
    return (Shared if config.shared_fs else Sent)(job, config, plan, own)
