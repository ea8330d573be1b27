"""From bytes to a table, by libraries, and from its columns to their meaning."""
