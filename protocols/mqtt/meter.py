"""Counts of what crosses the MQTT sockets of one namespace."""


class Meter:
    def __init__(self) -> None:
        self.packets_received = 0
        self.packets_sent = 0
        self.bytes_received = 0
        self.bytes_sent = 0
        self.connections = 0  # ever made
        self.connected = 0
        self.most_connected = 0

    def count_connection(self) -> None:
        self.connections += 1
        self.connected += 1
        self.most_connected = max(self.most_connected, self.connected)
