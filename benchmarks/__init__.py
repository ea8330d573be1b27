"""Speed measurements, one script a topic. Run one as `python -m benchmarks.NAME`."""
