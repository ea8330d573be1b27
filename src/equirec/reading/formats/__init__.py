"""File formats and frames. Each gives cells, and knows nothing of what the columns mean."""
