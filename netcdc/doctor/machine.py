"""Checks of this machine that a run's report does not answer."""

import os
import platform
import resource
import shutil
import socket
import tempfile
from importlib import metadata

import numpy as np

from netcdc import __version__
from netcdc.config import Config
from netcdc.doctor.finding import Finding
from netcdc.errors import NetcdcError, NetworkError
from netcdc.exchange.spool import Spool
from netcdc.lab import Network, open_lab
from netcdc.lab.docker import engine_version
from netcdc.transport import sockets

_UDP_GRO = 104
_ENOUGH_DESCRIPTORS = 4096


def check(config: Config) -> list[Finding]:
    return [_gro(), _uvloop(), _descriptors(), _spill(config), _netns_lab(), _docker_lab()]


def versions() -> Finding:
    system = f"{platform.system()} {platform.release()}"
    found = f"netcdc {__version__}, Python {platform.python_version()}, numpy {np.__version__}"
    return Finding("versions", "ok", f"{found}, {system}.")


def _gro() -> Finding:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        if sockets.try_linux_option(sock, socket.IPPROTO_UDP, _UDP_GRO, 1):
            return Finding("GRO", "ok", "The kernel can deliver datagrams in batches.")
    return Finding("GRO", "warning", "Datagrams are read one by one.", "Use Linux 5.0 or later.")


def _uvloop() -> Finding:
    try:
        return Finding("uvloop", "ok", f"Version {metadata.version('uvloop')}.")
    except metadata.PackageNotFoundError:
        return Finding("uvloop", "warning", "Runs use asyncio's slower loop.", "Install uvloop.")


def _descriptors() -> Finding:
    sockets.allow_many_descriptors()
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    detail = f"A process may open {limit:,} files and sockets"
    if limit >= _ENOUGH_DESCRIPTORS:
        return Finding("descriptors", "ok", f"{detail}.")
    return Finding(
        "descriptors",
        "warning",
        f"{detail}, too few for large plans.",
        f"Raise the hard limit (ulimit -Hn) to {_ENOUGH_DESCRIPTORS} or more.",
    )


def _spill(config: Config) -> Finding:
    try:
        spool = Spool(0, config.spill)
        spool.check_folder()
        spool.hold(np.zeros(4096, np.uint8))
    except NetcdcError as error:
        return Finding("spill", "failed", str(error), "Make it writable, or give another --spill.")
    folder = os.path.abspath(config.spill or tempfile.gettempdir())
    free = shutil.disk_usage(folder).free
    detail = f"{folder} has {free / 2**30:,.1f} GiB free."
    if free < config.memory:
        return Finding("spill", "warning", detail, "Give large runs a roomier --spill folder.")
    return Finding("spill", "ok", detail)


def _netns_lab() -> Finding:
    network = Network.from_config(Config.from_options({"rate": "1gbit", "loss": "1%"}), 1)
    try:
        with open_lab("netns", network):
            return Finding("netns lab", "ok", "One came up, with a rate and loss.")
    except NetworkError as error:
        return Finding.of_error("netns lab", "warning", error)


def _docker_lab() -> Finding:
    try:
        return Finding("Docker lab", "ok", f"Engine {engine_version()}.")
    except NetworkError as error:
        return Finding.of_error("Docker lab", "warning", error)
