"""What closes a gap: in the errors of predicted ratings, or in lists' quality and exposure."""
