"""Sends a command to one device, over Kafka."""

import argparse

from kafka import KafkaAdminClient, KafkaProducer
from kafka.admin import NewTopic

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("device")
parser.add_argument("command")
parser.add_argument("argument")
parser.add_argument("--bootstrap", default="127.0.0.1:9092")
options = parser.parse_args()

admin = KafkaAdminClient(bootstrap_servers=options.bootstrap)
if "cmd" not in admin.list_topics():
    admin.create_topics([NewTopic("cmd", 3, 1, topic_configs={"mesh.subject": "topic+key"})])
admin.close()

producer = KafkaProducer(bootstrap_servers=options.bootstrap)
key = f"{options.device}/{options.command}"
producer.send("cmd", key=key.encode(), value=options.argument.encode()).get()
producer.close()
