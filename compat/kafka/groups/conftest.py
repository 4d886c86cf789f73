"""A topic, and members of a group of the same name."""

from contextlib import ExitStack

import pytest

from compat.kafka.admin import create_topic
from compat.kafka.groups.members import Caller


@pytest.fixture
def connect(name):
    """`connect(broker, Kind, ...)` makes a member, whose connection ends with the test."""
    with ExitStack() as stack:

        def make(broker, kind, *arguments, **options):
            member = stack.enter_context(kind(broker.kafka, name, *arguments, **options))
            member.await_coordinator()
            return member

        yield make


@pytest.fixture
def member(server, connect):
    return lambda *arguments, **options: connect(server, *arguments, **options)


@pytest.fixture
def outsider(member):
    return member(Caller)


@pytest.fixture
def topic(server, name):
    create_topic(server.kafka, name, partitions=4)
    return name
