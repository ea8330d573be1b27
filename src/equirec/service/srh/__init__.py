"""The protocol of SRH, the book's own service, as an adapter on the service's store."""

from equirec.service.srh.app import install

__all__ = ["install"]
