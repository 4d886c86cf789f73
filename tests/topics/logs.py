"""The core's test world, with short ways to produce batches to a topic and to read them back."""

from broker.messages import codecs
from broker.shard.tasks import run
from broker.topics.layouts import LAYOUTS
from broker.topics.producers import Origin
from protocols.kafka.records import entries
from protocols.kafka.records.builder import BatchBuilder
from tests.core.world import World

entries.register()


class Logs(World):
    @property
    def transactions(self):
        return self.namespace.transactions

    def partition(self, topic="t"):
        return self.namespace.topics.find(topic).partitions[0]

    def append(self, *records, topic="t", origin=None, client=None):
        """Produce a batch, without letting the clock run. `k=v` has a key; `k=` is a tombstone."""
        builder, now = BatchBuilder(0), self.clock.now()
        for offset, record in enumerate(records):
            key, _, value = record.encode().rpartition(b"=")
            builder.add(offset, now, key or None, value or None, [])
        data, count = builder.finish(0), len(records)
        partition = self.partition(topic)
        return self.namespace.ingress.produce(
            client or self.client, partition, codecs.KAFKA_BATCH, data, count, now, origin
        )

    def produce(self, *records, **how):
        written = self.append(*records, **how)
        self.clock.run()
        return written.offset

    def begin(self, name="x", timeout_ms=60_000):
        return Transactor(self, name, timeout_ms)

    def result(self, task):
        results = []
        run(task, results.append)
        self.clock.run()
        return results[0]

    def stored(self, topic="t"):
        """Every entry that the store holds."""
        pages = []
        self.partition(topic).log.read(0, 2**40, lambda found, _: pages.append(found))
        self.clock.run()
        return pages[0]

    def committed(self, topic="t"):
        """The key of each record that a reader of what is committed gets, by offset."""
        partition = self.partition(topic)
        return {
            record.offset: (record.key or b"").decode()
            for entry in self.stored(topic)
            if entry.base < partition.last_stable_offset and partition.is_committed(entry)
            for record in LAYOUTS[entry.encoding].records(entry)
        }

    def keys(self, kind):
        return self.namespace.shard.journal.load((f"{kind}/".encode(), f"{kind}0".encode()))


class Transactor:
    """A transactional producer on the newer protocol."""

    def __init__(self, world, name, timeout_ms):
        self.world, self.name = world, name
        self.identity = world.transactions.init_producer_id(world.client, name, timeout_ms, None)
        self.sequences = {}

    def send(self, *records, topic="t"):
        world = self.world
        origin = Origin(*self.identity, self.sequences.get(topic, 0), True)
        world.transactions.check_write(
            world.client, self.name, origin, world.partition(topic), True
        )
        world.produce(*records, topic=topic, origin=origin)
        self.sequences[topic] = origin.sequence + len(records)
        return self

    def decide(self, committed):
        """End the transaction, without letting the clock run."""
        world = self.world
        self.identity = world.transactions.end(
            world.client, self.name, self.identity, committed, True
        )
        self.sequences.clear()

    def end(self, committed):
        self.decide(committed)
        self.world.clock.run()
