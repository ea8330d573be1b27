"""Answers from each project's live model."""
