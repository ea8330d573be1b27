"""Tables and queries. Every function takes a connection, so callers own the transaction."""
