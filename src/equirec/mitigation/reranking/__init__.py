"""Fair lists: a better ranking, whose gain is spent on groups of users and on providers."""
