"""Gives tests/ and compat/ the same server fixtures, options and checks."""

pytest_plugins = ["compat.fixtures", "compat.tracebacks", "compat.reruns"]
