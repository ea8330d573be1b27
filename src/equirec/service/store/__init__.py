"""What the service keeps. Every function takes a connection, so callers own the transaction."""
