"""Ways to start a coordinator and its workers. `start.open_coordinator` picks one.

| Workers | Module | The coordinator is |
|---|---|---|
| On this machine | `local` | In this process |
| Over ssh, on the hosts of a `hostfile` | `ssh` | In this process |
| Beside Dask's workers, through `dask_helper` | `dask` | In this process |
| Started by the user | `listening` | In this process |
| On the hosts of a test network | `lab` | On a host of its own |

The first four are launchers, whose contract is in `spec`. ssh and Dask start an `agent` on each
host. `remote_agent` is this end of it: it sends the `addresses` to try, and the token under
`token_encryption`.

A coordinator in a lab, or under a sweep's time limit, is a subprocess: `coordinator_main` is that
process, and `remote` stands for it here. `start_cost` measures a start that several runs share.
Every subprocess speaks the protocol of `netcdc.pipes`.
"""
