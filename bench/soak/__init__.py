"""A long, light, mixed load, to show whether the broker keeps anything that it should let go."""
