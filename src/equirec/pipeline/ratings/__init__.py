"""Predictions and lists from a model of ratings."""
