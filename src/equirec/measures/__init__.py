"""Accuracy, fairness and list quality, as pure functions of arrays."""
