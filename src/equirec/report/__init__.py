"""One result object, and its text, JSON and HTML forms."""
