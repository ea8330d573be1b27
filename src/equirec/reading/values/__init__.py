"""The cells of one column, as ids, numbers or times."""
