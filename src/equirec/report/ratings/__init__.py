"""What the reports on predicted ratings say."""
