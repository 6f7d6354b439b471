"""What is computed: the job API, input, and the built-in jobs."""
