"""The coordinator's side of datasets and jobs."""
