"""Kafka's record formats: checking, reading and building batches."""
