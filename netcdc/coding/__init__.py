"""A plan's sums and their solutions, on buffers."""

from netcdc.coding.sums import encode, solve

__all__ = ["encode", "solve"]
