"""The coordinator's side of a cluster, for as long as its workers live."""
