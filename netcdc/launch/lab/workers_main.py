"""The namespace lab's workers: one process imports netcdc, and forks each into its host.

    python -m netcdc.launch.lab.workers_main HOST PORT NAMESPACE...

It reads a `Token` and answers `Forked`. The workers end with its input.
"""

import sys

from netcdc import pipes
from netcdc.jobs import catalog
from netcdc.lab import namespaces
from netcdc.launch.spec import Forked, Token
from netcdc.worker import process


def main(host: str, port: str, *paths: str) -> None:
    with pipes.to_parent() as parent:
        catalog.preload()  # While the coordinator gets ready.
        if not (token := parent.receive(Token)):
            return
        orders = process.Orders((host, int(port)), token.secret, index=0, managed=True)
        pids = process.fork(orders, len(paths), lambda index: namespaces.enter(paths[index]))
        parent.send(Forked(pids))
        process.supervise(pids)


if __name__ == "__main__":
    main(*sys.argv[1:])
