"""The field tables of the APIs served, one module per family."""
