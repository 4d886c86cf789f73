"""The handlers, one module per family. Every module here is found and loaded by the registry."""
