"""The console: pages for people, over the same operations as the API."""

from equirec.service.console.app import install

__all__ = ["install"]
