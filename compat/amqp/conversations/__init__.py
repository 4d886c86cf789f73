"""Seeded random conversations, which the differential test holds with two brokers."""
