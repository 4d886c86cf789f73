"""Kafka's record formats: checking, reading and building batches. No sockets and no broker state."""
