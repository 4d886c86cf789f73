"""AMQP and MQTT load on bare sockets, cheap enough that the broker is what gets measured.

Frames are encoded once. Publishers never run more than a window ahead of the slowest consumer, so
this measures a broker that keeps up, not one with a backlog.
"""
