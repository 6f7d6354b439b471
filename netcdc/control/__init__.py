"""What the coordinator asks and the workers answer, as typed messages."""
