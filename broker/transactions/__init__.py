"""Kafka transactions: records in many partitions, and offsets, that take effect all or none."""
