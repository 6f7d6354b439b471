"""Checks of this machine or a cluster. The network is judged by a small real run, in `trial`."""

import re
from collections.abc import Mapping
from typing import Any

from netcdc.config import Config
from netcdc.doctor import machine, network, trial
from netcdc.doctor.finding import Finding, can_run
from netcdc.errors import RunError

__all__ = ["Finding", "can_run", "examine"]


def examine(options: Mapping[str, Any]) -> list[Finding]:
    """The findings for the workers that these options of `netcdc run` would use."""
    config = Config.from_options(options)
    findings = [machine.versions()]
    try:
        findings += network.judge(trial.run(config), config)
    except RunError as error:
        failures = re.split(r"\n(?! )", str(error))  # One for each host; the rest is indented.
        findings += [Finding.of_error("workers", "failed", failure) for failure in failures]
    if not (config.hosts or config.dask or config.listen):
        findings += machine.check(config)
    return findings
