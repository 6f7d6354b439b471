"""Prepares the whole test run: in a network namespace of its own, where the kernel allows one."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

ISOLATED = "NETCDC_TEST_ISOLATED"


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    # Hundreds of processes import the same modules, and each would otherwise compile them.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # A shell's background jobs ignore SIGINT, and so would every process that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.environ.get(ISOLATED) or not (shutil.which("unshare") and shutil.which("ip")):
        return
    unshare = ["unshare", "--net"] + (["--map-root-user"] if os.geteuid() else [])
    enter = [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if subprocess.run([*enter, "true"], capture_output=True).returncode == 0:
        config.pluginmanager.getplugin("capturemanager").stop_global_capturing()
        pytest_again = [sys.executable, "-m", "pytest", *config.invocation_params.args]
        os.execvpe("unshare", enter + pytest_again, {**os.environ, ISOLATED: "1"})
