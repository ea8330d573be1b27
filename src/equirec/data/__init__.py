"""Tables in, one Dataset out: reading, ids, scale, splits, groups and the sample."""
