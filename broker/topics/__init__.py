"""Topics: partitioned logs that are kept by time, size or key, whether read or not."""
