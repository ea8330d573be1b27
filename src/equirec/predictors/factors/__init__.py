"""The linear algebra that `als`, `bayes` and the list ranker share."""
