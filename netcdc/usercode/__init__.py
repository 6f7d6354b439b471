"""A user's own Python files: running them, and telling them from installed libraries."""
