"""The command line, settings, listeners and the API for users' tests."""
