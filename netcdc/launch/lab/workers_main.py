"""The namespace lab's workers: one process imports netcdc, and forks each into its host.

    python -m netcdc.launch.lab.workers_main HOST PORT NAMESPACE...

It reads the token from its input and prints the workers' process ids. They end with that input.
"""

import os
import sys

from netcdc.jobs import catalog
from netcdc.lab import namespaces
from netcdc.worker import process


def main(host: str, port: str, *homes: str) -> None:
    # What a job prints must not mix with the line for the launcher.
    launcher = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    catalog.preload()  # While the coordinator gets ready.
    if not (token := sys.stdin.readline().strip()):
        return

    def enter(index: int) -> None:
        os.close(launcher)
        namespaces.enter(homes[index])

    orders = process.Orders((host, int(port)), token, index=0, managed=True)
    pids = process.fork(orders, len(homes), enter)
    with open(launcher, "w") as file:
        print(*pids, file=file)
    process.supervise(pids)


if __name__ == "__main__":
    main(*sys.argv[1:])
