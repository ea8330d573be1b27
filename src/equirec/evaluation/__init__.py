"""Any measure over any grouping: means, intervals, the gap and the verdict."""
