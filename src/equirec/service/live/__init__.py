"""Each project's live model, as a process holds it, and the groups that it gives."""
