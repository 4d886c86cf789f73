"""MQTT packets to and from bytes, with no I/O and no knowledge of the core."""
