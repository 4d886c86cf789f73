"""Queues: a private log and a cursor, from which what is acknowledged is dropped."""
