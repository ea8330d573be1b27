"""Bytes and long columns, on threads, for the reader."""
