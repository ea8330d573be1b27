"""Matrix products, and the small linear systems of factor models."""
