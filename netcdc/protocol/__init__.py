"""The wire protocol, without I/O: bytes and a time in; bytes, events and a deadline out."""
