"""One file for each public call. Their steps are in `of_ratings.py` and `of_lists.py`."""
