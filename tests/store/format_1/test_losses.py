"""A repair may leave any of a shard's keys out. A node has to start on the rest."""

import pytest

from broker.node.node import Node
from broker.settings.core import CoreSettings
from broker.store.changes import Append, Put, Trim
from broker.store.local import LocalStore
from broker.store.memory import MemoryStore
from protocols.kafka.records import entries
from tests.core.fake_clock import FakeClock
from tests.store.driver import EVERY_KEY, Subject
from tests.store.format_1.test_opening import KINDS, extract


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """The changes that would make each shard of the stored directory."""
    directory = tmp_path_factory.mktemp("format-1")
    extract(directory)
    subject, changes = Subject(lambda post: LocalStore(directory / "data", post)), {}
    for name in ("catalogue", "default"):
        shard = subject.open(name)
        changes[name] = [Put(*pair) for pair in shard.scan(*EVERY_KEY)]
        for log, span in shard.raw.logs().items():
            changes[name] += [Append(log, each) for each in shard.entries(log)]
            changes[name].append(Trim(log, span.start))
    subject.store.close()
    return changes


def start_without(shards, lost):
    clock = FakeClock()
    store = MemoryStore(clock.soon)
    for name, changes in shards.items():
        store.open(name).commit([change for change in changes if change not in lost], bool)
    clock.run()
    node = Node(CoreSettings(), clock, store)
    clock.run()
    clock.advance(5000)
    return node


@pytest.mark.parametrize("kind", KINDS.split())
def test_a_node_starts_without_any_one_key_of_a_kind_or_all_of_them(shards, kind):
    entries.register()
    puts = [change for each in shards.values() for change in each if isinstance(change, Put)]
    of_kind = [put for put in puts if put.key.startswith(f"{kind}/".encode())]

    for lost in [of_kind, *([put] for put in of_kind)]:
        assert start_without(shards, lost).ready
