"""Many runs from one config.

`grid` turns the config into points, `points` checks and names them, `runner` runs them in
batches, and `folder` keeps the results. A `batch` is the runs on one set of workers, and `sharing`
says what they may have in common. `reading` and `rows` take stored reports to a page and a table.
"""

from netcdc.sweeps.runner import Sweep, sweep

__all__ = ["Sweep", "sweep"]
