"""The options and the output that several commands share."""
