"""The rows of the benchmark. A count keeps the peer busy for a few seconds at most."""

from dataclasses import dataclass, replace

from bench import stock
from bench.load import Load
from bench.raw import drive


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str
    peer: str
    target: float | None  # the peer's CPU per message divided by Triwire's
    load: Load
    against: str = ""  # what the peer cannot do is compared with Triwire in this other scenario
    floor: str = ""  # the program in `bench/floor` that does the least that this load needs

    @property
    def stock(self) -> bool:
        """Whether stock clients make the load, and not our own generator."""
        return self.load.generator in (stock.kafka, stock.amqp, stock.mqtt)

    @property
    def label(self) -> str:
        """Its title, for a table that mixes peers and clients."""
        beside = ", beside NATS" if self.peer == "nats" else ""
        return f"{self.title}{beside}{'' if self.stock else ' (generator)'}"

    @property
    def pipelined(self) -> bool:
        """Whether the peer is driven flat out, so that there is a throughput to match."""
        return not (self.load.rate or self.load.one_at_a_time or self.against) and self.load.batched

    @property
    def same_syncing(self) -> bool:
        """Whether both brokers sync before they acknowledge, or neither does."""
        return self.peer != "kafka" or self.load.durable


def _kafka(
    name: str, title: str, target: float | None, count: int, floor: str = "", **load
) -> Scenario:
    return Scenario(
        name, f"Kafka, {title}", "kafka", target, Load(stock.kafka, count, **load), floor=floor
    )


def _amqp(name: str, title: str, target: float | None, load: Load) -> Scenario:
    return Scenario(name, f"AMQP {title}", "rabbitmq", target, load)


def _mqtt(
    name: str, title: str, target: float | None, load: Load, peer: str = "mosquitto", **more
) -> Scenario:
    return Scenario(name, f"MQTT {title}", peer, target, load, **more)


_QOS_0, _QOS_1 = Load(stock.mqtt, 80_000), Load(stock.mqtt, 30_000, durable=True)
_FLEET = Load(stock.mqtt, 20_000, rate=10_000, devices=10_000)
_PACED = Load(drive.mqtt, 1000, rate=1000)

# Those in a row with the same peer, and the same use of TLS, are served by the same processes.
SCENARIOS = (
    _kafka("kafka-100b-3p", "100 B, 3 partitions", 2, 1_000_000),
    _kafka("kafka-100b-100p", "100 B, 100 partitions", 3, 1_000_000, partitions=100),
    _kafka("kafka-1kb-3p", "1 KB, 3 partitions", 1.5, 150_000, "log", size=1024),
    _kafka(
        "kafka-1kb-100p", "1 KB, 100 partitions", 1.5, 150_000, "log", size=1024, partitions=100
    ),
    _kafka("kafka-lz4", "1 KB, lz4", 1.2, 150_000, size=1024, compression="lz4"),
    _kafka("kafka-zstd", "1 KB, zstd", 1.2, 100_000, size=1024, compression="zstd"),
    _kafka("kafka-unbatched", "100 B, one record a request", 1.2, 2000, batched=False),
    _kafka("kafka-synced", "100 B, flush.messages=1", None, 1_000_000, durable=True),
    _amqp("amqp-transient-go", "transient", 15, Load(stock.amqp, 50_000)),
    _amqp(
        "amqp-durable-go", "durable, confirmed, acked", 12, Load(stock.amqp, 25_000, durable=True)
    ),
    _amqp("amqp-64kb-go", "transient, 64 KB", 2, Load(stock.amqp, 4000, size=65_536)),
    _amqp("amqp-transient", "transient", 5, Load(drive.amqp, 100_000)),
    _amqp("amqp-durable", "durable, confirmed, acked", 5, Load(drive.amqp, 40_000, durable=True)),
    _amqp("amqp-latency", "one at a time", None, Load(drive.amqp, 5000, one_at_a_time=True)),
    _amqp("amqp-tls-go", "transient, over TLS", 5, Load(stock.amqp, 40_000, tls=True)),
    _mqtt("mqtt-qos0-go", "QoS 0", 2.5, _QOS_0, floor="mqtt"),
    _mqtt("mqtt-qos1-go", "QoS 1", 2.5, _QOS_1, floor="mqtt"),
    _mqtt("mqtt-qos0", "QoS 0", 4, Load(drive.mqtt, 300_000)),
    _mqtt("mqtt-fanout", "QoS 0, 1 to 50", 4, Load(drive.mqtt, 10_000, subscribers=50)),
    _mqtt("mqtt-qos1", "QoS 1", 2, Load(drive.mqtt, 150_000, durable=True)),
    _mqtt("mqtt-paced", "QoS 0, 1,000 a second", 1, _PACED, floor="mqtt"),
    _mqtt("mqtt-latency", "one at a time", None, Load(drive.mqtt, 10_000, one_at_a_time=True)),
    _mqtt(
        "mqtt-into-topic",
        "QoS 1 into a topic, read by Kafka",
        0.5,
        Load(stock.mqtt_into_topic, 150_000, durable=True, subscribers=0),
        against="mqtt-qos1",
    ),
    _mqtt("mqtt-fleet-go", "10,000 devices", 1, _FLEET, floor="mqtt"),
    _mqtt("mqtt-fleet-tls-go", "10,000 devices, over TLS", 1, replace(_FLEET, tls=True)),
    _mqtt("mqtt-nats-qos0-go", "QoS 0", 3, _QOS_0, "nats"),
    _mqtt("mqtt-nats-qos1-go", "QoS 1", 3, _QOS_1, "nats"),
)
