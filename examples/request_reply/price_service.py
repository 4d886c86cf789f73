"""Answers price questions over Kafka."""

import argparse

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import NewTopic

PRICES = {"bolt": "0.15 each", "nut": "0.05 each"}
TOPICS = {"ask.price": {}, "answers": {"mesh.subject": "topic+key"}}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--bootstrap", default="127.0.0.1:9092")
servers = parser.parse_args().bootstrap

admin = KafkaAdminClient(bootstrap_servers=servers)
for topic in TOPICS.keys() - admin.list_topics():
    admin.create_topics([NewTopic(topic, 3, 1, topic_configs=TOPICS[topic])])
producer = KafkaProducer(bootstrap_servers=servers)
questions = KafkaConsumer(
    "ask.price", bootstrap_servers=servers, group_id="prices", auto_offset_reset="earliest"
)
print("answering price questions", flush=True)

for record in questions:
    article, request = record.value.decode(), dict(record.headers)
    producer.send(
        "answers",
        key=request["reply-to"].removeprefix(b"answers/"),
        value=f"{article}: {PRICES.get(article, 'not for sale')}".encode(),
        headers=[("correlation-id", request["correlation-id"])],
    ).get()
