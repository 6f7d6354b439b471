"""Flags made from the settings table, so that each option is defined once."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from netcdc.config import OPTIONS, flag

Command = TypeVar("Command", bound=Callable[..., Any])

SCHEME = ("design", "scheme", "strength", "workers", "replicas", "reducers", "plan")
NETWORK = ("topology", "rate", "loss", "delay", "queue")


def config_options(*names: str) -> Callable[[Command], Command]:
    """Add the named settings as flags. Values arrive unread: give them to Config.from_options."""

    def decorate(command: Command) -> Command:
        for name in reversed(names):
            option = OPTIONS[name]
            kind: dict[str, Any] = (
                {"metavar": option.metavar, "multiple": option.repeats}
                if option.metavar
                else {"is_flag": True, "default": None}
            )
            help = option.help + f" Default: {option.default}." * bool(option.default)
            command = click.option(flag(name), name, help=help, **kind)(command)
        return command

    return decorate
