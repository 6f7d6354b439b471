"""Sockets. Every byte that netcdc sends is counted here."""
