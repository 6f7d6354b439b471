"""Folders that outlast a run: outputs and kept datasets."""
