"""Ways to produce a Plan, and the planner that chooses among them."""

from netcdc.errors import NoSuchScheme
from netcdc.schemes.choice import Choice, build_plan, choose

__all__ = ["Choice", "NoSuchScheme", "build_plan", "choose"]
