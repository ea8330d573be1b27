"""What a run leaves: its report and its model, each stored so that a user can leave it alone."""
