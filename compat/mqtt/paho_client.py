"""paho-mqtt on its default settings, with its callbacks turned into calls that wait."""

import queue

from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

PATIENCE = 20  # seconds


def properties(packet_type=PacketTypes.PUBLISH, **values):
    made = Properties(packet_type)
    for field, value in values.items():
        setattr(made, field, value)
    return made


class Paho:
    def __init__(self, client_id="", protocol=MQTTv5, **options):
        self.client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=protocol, **options)
        self.messages, self.answers, self.endings = queue.Queue(), queue.Queue(), queue.Queue()
        self.client.on_connect = lambda _, __, flags, reason, ___: self.answers.put((flags, reason))
        self.client.on_subscribe = lambda _, __, mid, reasons, ___: self.answers.put(reasons)
        self.client.on_message = lambda _, __, message: self.messages.put(message)
        self.client.on_disconnect = lambda _, __, flags, reason, ___: self.endings.put(reason)

    def connect(self, host, port, **options):
        self.client.connect(host, port, **options)
        self.client.loop_start()
        self.flags, self.reason = self.answers.get(timeout=PATIENCE)
        return self

    def subscribe(self, topic, qos=1):
        self.client.subscribe(topic, qos)
        (reason,) = self.answers.get(timeout=PATIENCE)
        return reason

    def publish(self, topic, payload, qos=1, **options):
        sent = self.client.publish(topic, payload, qos, **options)
        sent.wait_for_publish(PATIENCE)
        assert sent.is_published()

    def receive(self):
        return self.messages.get(timeout=PATIENCE)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()
