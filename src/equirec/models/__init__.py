"""Everything that learns: models of ratings, and rankers of interactions."""
