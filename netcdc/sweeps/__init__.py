"""Many runs from one config.

`grid` turns the config into points, `points` checks and names them, `runner` runs them,
`limited` stops a run that hangs, and `folder` keeps the results. `reading` and `rows` take stored
reports to a page and to a table.
"""

from netcdc.sweeps.runner import Sweep, sweep

__all__ = ["Sweep", "sweep"]
