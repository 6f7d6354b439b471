"""The built-in jobs. Each is an ordinary block job."""
