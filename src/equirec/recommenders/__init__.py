"""Models that predict a rating for any user and item, and the lists made from them."""
