"""A cluster in a test network: the coordinator and each worker on a host of its own."""
