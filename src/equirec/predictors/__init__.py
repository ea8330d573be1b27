"""Trained models, addressed by the positions of users and items."""
