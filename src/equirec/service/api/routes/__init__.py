"""The routes of /v1, and those for operators."""
