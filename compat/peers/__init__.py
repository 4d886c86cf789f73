"""The real brokers that Triwire is compared with, installed into the cache and run on loopback.

Each module has `start(directory)`, a context manager that gives a `Peer` once it serves.
"""
