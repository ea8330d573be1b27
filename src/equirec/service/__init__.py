"""The web service: projects, durable runs and live models, on SQLite or PostgreSQL."""
