"""A program that keeps one librdkafka producer and one group consumer: `echo.py ADDRESS TOPIC`.

Each line of its input goes through the topic, and comes out with its offset in front.
"""

import sys

import confluent_kafka


def main(address, topic):
    shared = {"bootstrap.servers": address, "reconnect.backoff.max.ms": 100, "log_level": 0}
    producer = confluent_kafka.Producer(shared | {"enable.idempotence": True})
    # A reset, which a wrong leader epoch would cause, then shows as a repeat.
    reading = {"group.id": topic, "auto.offset.reset": "earliest"}
    consumer = confluent_kafka.Consumer(shared | reading)
    consumer.subscribe([topic])
    print(confluent_kafka.libversion()[0], flush=True)
    for line in sys.stdin:
        producer.produce(topic, line.strip())
        producer.flush(60)
        message = consumer.poll(60)
        print(message.offset(), message.error() or message.value().decode(), flush=True)
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
