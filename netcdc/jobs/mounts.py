"""What the kernel knows of this machine and its file systems, and what that proves of a file."""

import ipaddress
import os
import secrets
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

# File systems that only one kernel can have mounted.
_LOCAL = ("btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs")


class Mount(NamedTuple):
    kind: str
    source: str
    options: Mapping[str, str]

    @property
    def is_local(self) -> bool:
        return self.kind in _LOCAL


UNKNOWN = Mount("", "", {})


@cache
def boot_id() -> str:
    """Equal in all containers and namespaces of one running kernel, as device numbers are."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return secrets.token_hex(16)  # Then nothing is taken to be shared.


def read_mounts() -> dict[int, Mount]:
    try:
        return parse_mounts(Path("/proc/self/mountinfo").read_text(errors="replace"))
    except OSError:
        return {}


def parse_mounts(mountinfo: str) -> dict[int, Mount]:
    """The mounts by device. proc_pid_mountinfo(5) has the format."""
    mounts = {}
    for line in filter(None, mountinfo.split("\n")):
        place, _, file_system = line.partition(" - ")
        major, minor = map(int, place.split(" ")[2].split(":"))
        kind, source, options = file_system.split(" ", 2)
        pairs = (option.partition("=") for option in options.split(","))
        mounts[os.makedev(major, minor)] = Mount(kind, source, {k: v for k, _, v in pairs})
    return mounts


def identities(device: int, number: int, mount: Mount) -> list[str]:
    """Names for the file with this inode number. Workers that have a name in common share it.

    NFS shows the server's own inode numbers. sshfs and most others invent theirs, or name the
    server in a way that can mean another host to each client, and so prove nothing.
    """
    names = [f"{boot_id()} {device} {number}"]
    if mount.kind in ("nfs", "nfs4") and _names_one_host(server := mount.options.get("addr", "")):
        export = mount.source.partition(":/")[2]
        names.append(f"nfs {server} /{export} {number}")
    return names


def _names_one_host(server: str) -> bool:
    try:
        address = ipaddress.ip_address(server)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_link_local)
