"""Per-message delivery from topics: shared groups and stream consumers."""
