"""Per-message delivery over logs: what queues and shared groups have in common."""
