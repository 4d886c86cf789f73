"""Wire adapters: bytes in, core calls, bytes out."""
