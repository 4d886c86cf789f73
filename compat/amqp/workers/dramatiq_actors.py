"""Dramatiq actors, which report by appending to a file."""

import os
from pathlib import Path

import dramatiq
from dramatiq.brokers.rabbitmq import RabbitmqBroker

URL, QUEUE = os.environ["WORKER_ARGUMENTS"].split()
dramatiq.set_broker(RabbitmqBroker(url=URL))


@dramatiq.actor(queue_name=QUEUE)
def note(path, word):
    with Path(path).open("a") as file:
        print(word, file=file)


@dramatiq.actor(queue_name=QUEUE, max_retries=1, min_backoff=10, max_backoff=10)
def fail(path):
    note(path, "failed")
    raise RuntimeError("as asked")
