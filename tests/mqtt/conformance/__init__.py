"""The normative statements of MQTT 3.1.1 and 5 that bind a server.

Each test's docstring cites its statements, by version: the two number them differently. Tests
marked `own` pin a choice that the specification leaves open, or a point where Mosquitto differs.
"""
