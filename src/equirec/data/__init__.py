"""What the product holds: ratings, ids, the Dataset, its splits and the sample."""
