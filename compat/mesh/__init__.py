"""What one protocol publishes, the others read."""
