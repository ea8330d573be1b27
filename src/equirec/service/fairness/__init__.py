"""Live fairness: what was served, judged by what users then did."""
