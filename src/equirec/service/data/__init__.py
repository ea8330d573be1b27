"""A project's rows: how they come in, go out and are erased."""
