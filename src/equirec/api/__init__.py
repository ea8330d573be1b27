"""One file for each public call. Their steps are in `ratings/` and `top_n/`."""
