"""Where `watch` gets its events: bytes and messages, decoded to columns."""
