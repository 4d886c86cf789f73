"""Tests that need no stock client."""
