"""Coded shuffles from combinatorial designs."""

__version__ = "0.1.0"
