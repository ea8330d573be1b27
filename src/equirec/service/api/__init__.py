"""The HTTP interface: thin routes over the operations of the service."""
