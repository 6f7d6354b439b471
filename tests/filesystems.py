"""File systems as other hosts would have them: a disk of one's own, and a network mount."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from harness import wait_for

_UNSHARE = ["unshare", "--map-root-user", "--mount"]
# Followed by a shell command that fills the new folder `disk`, and the program to run.
ON_OWN_DISK = [*_UNSHARE, "sh", "-c", 'mount -t tmpfs tmpfs disk && sh -c "$0" && exec "$@"']
_SFTP_SERVER = shutil.which("sftp-server", path="/usr/lib/openssh:/usr/libexec/openssh")


def require_mounts():
    if not shutil.which("unshare") or subprocess.run([*_UNSHARE, "true"]).returncode:
        pytest.skip("needs user namespaces, to mount a disk")


@contextmanager
def sshfs(folder, mount_point):
    """Mounts the folder. The client and the server talk through a socket pair, without ssh."""
    if not (shutil.which("sshfs") and _SFTP_SERVER and os.access("/dev/fuse", os.W_OK)):
        pytest.skip("needs sshfs, sftp-server and /dev/fuse")
    mount_point.mkdir()
    mount = ["sshfs", "-f", "-o", "passive", f":{folder.absolute()}", mount_point]
    near, far = socket.socketpair()
    with near, far:
        server = subprocess.Popen([_SFTP_SERVER], stdin=far, stdout=far)
        client = subprocess.Popen(mount, stdin=near, stdout=near)
    with server, client:
        try:
            wait_for(lambda: client.poll() is not None or mount_point.is_mount())
            if client.returncode is not None:
                pytest.skip("may not mount with sshfs")
            yield mount_point
        finally:
            client.terminate()
