"""What a shuffle does, whichever scheme thought of it."""
