"""The steps behind `run`, `adjust` and `audit` on ratings."""
