"""One coded exchange among nodes. It knows no job, config or coordinator."""
