"""The only code that touches the data directory or a database."""
