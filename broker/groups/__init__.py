"""Offset groups: members, who reads which partition, and one committed offset a partition."""
