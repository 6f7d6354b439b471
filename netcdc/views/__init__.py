"""Plans and reports, for people."""
