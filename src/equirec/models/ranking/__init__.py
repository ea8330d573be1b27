"""Models that learn from interactions to put items in order, addressed by position."""
