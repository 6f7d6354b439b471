"""The namespace lab's workers: one process imports netcdc, and forks each into its host.

    python -m netcdc.launch.tenants HOST PORT NAMESPACE...

It reads the token from its input and prints the workers' process ids. They end with that input.
"""

import gc
import os
import sys

from netcdc.jobs import catalog
from netcdc.lab import namespaces
from netcdc.runtime import process
from netcdc.transport.identity import tls_context


def main(host: str, port: str, *homes: str) -> None:
    # What a job prints must not mix with the line for the launcher.
    launcher = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    catalog.preload()
    if not (token := sys.stdin.readline().strip()):
        return
    tls_context(token, "worker", "coordinator", server=False)  # Cached, for the forks to share.
    tls_context(token, "worker", "worker", server=True)
    gc.freeze()
    pids = []
    for index, home in enumerate(homes):
        if not (pid := os.fork()):
            os.close(launcher)
            namespaces.enter(home)
            process.main(process.Orders((host, int(port)), token, index, managed=True))
        pids.append(pid)
    with open(launcher, "w") as file:
        print(*pids, file=file)
    statuses = [os.wait()[1] for _ in pids]
    os._exit(any(statuses))  # Unloading the modules would keep the launcher waiting.


if __name__ == "__main__":
    main(*sys.argv[1:])
