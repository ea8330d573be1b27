"""The two methods, the assignment that both rest on, and the verdict."""
