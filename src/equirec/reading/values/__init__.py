"""The cells of a column, as ids, numbers or times; and which columns tell the time."""
