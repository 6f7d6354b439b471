"""Incidence structures: their families, users' files, and what kind of design each is."""
