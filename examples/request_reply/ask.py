"""Asks a question over MQTT 5 and prints the answer."""

import argparse
import queue
import uuid

from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("question", choices=["stock", "price"])
parser.add_argument("article")
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--port", type=int, default=1883)
options = parser.parse_args()

request = Properties(PacketTypes.PUBLISH)
request.ResponseTopic = f"answers/{uuid.uuid4().hex}"
request.CorrelationData = uuid.uuid4().hex.encode()
answers = queue.Queue()


def on_message(client, userdata, message):
    if message.properties.CorrelationData == request.CorrelationData:
        answers.put(message.payload.decode())


client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
client.on_message = on_message
client.connect(options.host, options.port)
client.loop_start()
# The broker handles a client's packets in order, so the subscription is there for the answer.
client.subscribe(request.ResponseTopic, qos=1)
client.publish(f"ask/{options.question}", options.article, qos=1, properties=request)
try:
    print(answers.get(timeout=30))
except queue.Empty:
    raise SystemExit(f"no answer: is {options.question}_service.py running?") from None
finally:
    client.disconnect()
