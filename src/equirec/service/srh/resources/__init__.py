"""The protocol's kinds of record: how each is shown, and what writing one involves."""
