"""What users hold: FairRecommender, audit and adjust; saving and loading."""
