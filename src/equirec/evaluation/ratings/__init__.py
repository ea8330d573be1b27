"""Predicted ratings, and the lists made from them, judged by held-out ratings."""
