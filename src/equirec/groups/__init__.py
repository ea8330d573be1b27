"""From a SPEC to groups of users or of items."""
