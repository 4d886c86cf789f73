"""Finds the topic that an admin request names, for a client that has some right to it."""

from broker.access import Right
from broker.errors import Invalid, missing
from broker.node import Client
from broker.topics import LEGAL_NAME, Topic


def topic_by_name(client: Client, name: str, right: Right = Right.DESCRIBE) -> Topic:
    if not LEGAL_NAME.fullmatch(name):
        raise Invalid(f"{name[:60]!r} is not a legal topic name", "topic", name)
    return client.namespace.topics.open(client, name, right)


def topic_by_id(client: Client, topic_id: bytes) -> Topic:
    topic = client.namespace.topics.by_uuid.get(topic_id)
    if topic is None:
        raise missing("topic id", topic_id.hex())
    if not client.sees("topic", topic.name):
        # Not the core's refusal, which would give away the topic's name.
        raise client.denied(f"user {client.user.name!r} has no right to this topic", "topic", "")
    return topic
