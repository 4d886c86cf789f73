"""Gives tests/ and compat/ the same server fixtures and options."""

pytest_plugins = ["compat.fixtures"]
