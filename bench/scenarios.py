"""The rows of the benchmark. A count keeps the peer busy for a few seconds at most."""

from dataclasses import dataclass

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

    @property
    def pipelined(self) -> bool:
        """Whether the peer is driven flat out, so that there is a throughput to match."""
        return not (self.load.rate or self.load.one_at_a_time or self.against)

    @property
    def same_syncing(self) -> bool:
        """Whether both brokers sync before they acknowledge, or neither does."""
        return self.peer != "kafka" or self.load.durable


def _kafka(name: str, title: str, target: float | None, count: int, **load) -> Scenario:
    return Scenario(name, f"Kafka, {title}", "kafka", target, Load(stock.kafka, count, **load))


def _amqp(name: str, title: str, target: float | None, load: Load) -> Scenario:
    return Scenario(name, f"AMQP {title}", "rabbitmq", target, load)


def _mqtt(name: str, title: str, target: float | None, load: Load, against: str = "") -> Scenario:
    return Scenario(name, f"MQTT {title}", "mosquitto", target, load, against)


SCENARIOS = (
    _amqp("amqp-transient", "transient", 5, Load(drive.amqp, 100_000)),
    _amqp("amqp-durable", "durable, confirmed, acked", 5, Load(drive.amqp, 40_000, durable=True)),
    _amqp("amqp-latency", "one at a time", None, Load(drive.amqp, 5000, one_at_a_time=True)),
    _amqp("amqp-transient-go", "transient, Go client", None, Load(stock.amqp, 50_000)),
    _amqp("amqp-durable-go", "durable, Go client", None, Load(stock.amqp, 25_000, durable=True)),
    _mqtt("mqtt-qos0", "QoS 0", 4, Load(drive.mqtt, 300_000)),
    _mqtt("mqtt-fanout", "QoS 0, 1 to 50", 4, Load(drive.mqtt, 10_000, subscribers=50)),
    _mqtt("mqtt-qos1", "QoS 1", 2, Load(drive.mqtt, 150_000, durable=True)),
    _mqtt("mqtt-paced", "QoS 0, 1,000 a second", 0.8, Load(drive.mqtt, 1000, rate=1000)),
    _mqtt("mqtt-latency", "one at a time", None, Load(drive.mqtt, 10_000, one_at_a_time=True)),
    _mqtt("mqtt-qos0-go", "QoS 0, Go client", None, Load(stock.mqtt, 80_000)),
    _mqtt("mqtt-qos1-go", "QoS 1, Go client", None, Load(stock.mqtt, 30_000, durable=True)),
    _mqtt(
        "mqtt-into-topic",
        "QoS 1 into a topic, read by Kafka",
        0.5,
        Load(stock.mqtt_into_topic, 150_000, durable=True, subscribers=0),
        against="mqtt-qos1",
    ),
    _kafka("kafka-100b-3p", "100 B, 3 partitions", 1.5, 1_000_000),
    _kafka("kafka-100b-100p", "100 B, 100 partitions", 1.5, 1_000_000, partitions=100),
    _kafka("kafka-1kb-3p", "1 KB, 3 partitions", 1.5, 150_000, size=1024),
    _kafka("kafka-1kb-100p", "1 KB, 100 partitions", 1.5, 150_000, size=1024, partitions=100),
    _kafka("kafka-synced", "100 B, flush.messages=1", None, 1_000_000, durable=True),
)
