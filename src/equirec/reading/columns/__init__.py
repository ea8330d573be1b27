"""Where a table starts, and what each of its columns means."""
