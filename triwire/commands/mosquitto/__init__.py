"""Reads Mosquitto's config, password and ACL files as definitions that can be imported."""
