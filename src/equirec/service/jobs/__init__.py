"""Runs as durable background jobs."""
