"""The rows of all tables, addressed by the positions of their ids, and put in order."""
