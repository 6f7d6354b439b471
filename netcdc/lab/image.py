"""The Docker lab's image, built from the netcdc that is installed here."""

import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
from importlib import metadata
from pathlib import Path

from netcdc.errors import NetworkError
from netcdc.lab import tools

_PACKAGE = Path(__file__).parents[1]
_SYSTEM_PACKAGES = "iproute2 nftables iperf3 tcpdump"


def base_image() -> str:
    """By default it has this Python, because a job given as an object travels as bytecode."""
    return os.environ.get("NETCDC_BASE_IMAGE") or "python:{}.{}-slim".format(*sys.version_info)


def _context() -> bytes:
    """What the Dockerfile reads of a checkout, as a tar file that depends on content alone."""
    needs = [need for need in metadata.requires("netcdc") or () if "extra ==" not in need]
    files = {
        "pyproject.toml": f"[project]\ndependencies = {json.dumps(needs)}\n".encode(),
        "Dockerfile": (_PACKAGE / "lab" / "Dockerfile").read_bytes(),
    }
    for path in sorted(_PACKAGE.rglob("*")):
        name = path.relative_to(_PACKAGE.parent)
        if path.is_file() and "__pycache__" not in name.parts:
            files[name.as_posix()] = path.read_bytes()
    with io.BytesIO() as archive:
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for member, content in files.items():
                entry = tarfile.TarInfo(member)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
        return archive.getvalue()


def build_image() -> str:
    """The name of an image with this very netcdc. It is built only if the engine lacks it."""
    docker = tools.find("docker")
    base = base_image()
    arguments = [
        f"--build-arg=BASE_IMAGE={base}",
        f"--build-arg=SYSTEM_PACKAGES={_SYSTEM_PACKAGES}",
    ]
    context = _context()
    name = "netcdc-lab:" + hashlib.sha256(repr(arguments).encode() + context).hexdigest()[:16]
    if not subprocess.run([docker, "image", "inspect", name], capture_output=True).returncode:
        return name

    print(f"netcdc: Building the image {name} on {base}.", file=sys.stderr)
    build = subprocess.run(
        [docker, "build", "--force-rm", "--tag", name, *arguments, "-"],
        input=context,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if build.returncode:
        ending = "\n".join(build.stdout.decode(errors="replace").strip().splitlines()[-8:])
        raise NetworkError(
            f"The lab's image did not build on {base}. Set NETCDC_BASE_IMAGE to a Debian image with"
            f" Python 3.11 or later, or name a finished image with --image. Docker said:\n{ending}"
        )
    return name
