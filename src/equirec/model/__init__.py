"""The public calls: FairRecommender, audit and adjust."""
