"""Edge lists as people publish them, turned into one plain form."""

from netcdc.jobs.builtin.edges.reading import NOTHING, SPACE_IN_NAME, Edges, split_names

__all__ = ["NOTHING", "SPACE_IN_NAME", "Edges", "split_names"]
