"""Exchanges and the mesh: which destinations a message reaches."""
