import pytest

from compat.kafka.logs.topic import Topic


@pytest.fixture
def make_topic(request, name):
    """`make_topic(partitions, on=broker, **configs)`, with `_` for the dots in config names."""
    made = []

    def make(partitions=1, on=None, **configs):
        broker = on or request.getfixturevalue("server")
        made.append(Topic(broker.kafka, f"{name}-{len(made)}", partitions, configs))
        return made[-1]

    yield make
    for each in made:
        each.wire.close()


@pytest.fixture
def topic(make_topic):
    return make_topic()
