"""An MQTT device that prints the commands addressed to it."""

import argparse

from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("device")
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--port", type=int, default=1883)
options = parser.parse_args()


def say(text):
    print(f"device {options.device}: {text}", flush=True)


def on_message(client, userdata, message):
    say(f"{message.topic.rpartition('/')[2]} {message.payload.decode()}")


session = Properties(PacketTypes.CONNECT)
session.SessionExpiryInterval = 24 * 3600
client = Client(CallbackAPIVersion.VERSION2, f"device-{options.device}", protocol=MQTTv5)
client.on_connect = lambda *_: client.subscribe(f"cmd/{options.device}/#", qos=1)
client.on_subscribe = lambda *_: say("listening")
client.on_message = on_message
client.connect(options.host, options.port, clean_start=False, properties=session)
client.loop_forever()
