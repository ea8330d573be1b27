"""Accuracy, fairness, list quality and uncertainty, as pure functions of arrays."""
