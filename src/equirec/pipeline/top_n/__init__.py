"""Lists from a model of interactions."""
