"""Scores of candidates, and each row's best few."""
