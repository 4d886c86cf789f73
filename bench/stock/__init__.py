"""Load from stock Go clients: franz-go, amqp091-go and Eclipse Paho."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from bench.load import PATIENCE, Load, LoadError, fresh_name
from bench.raw import drive
from compat import toolchains


class Program:
    """The Go program in this directory, which does one run for each line that it reads."""

    def __init__(
        self, mode: str, address: str, load: Load, name: str = "", authority: str = ""
    ) -> None:
        flags = {
            "mode": mode,
            "address": address,
            "name": name or fresh_name(),
            "size": load.size,
            "partitions": load.partitions,
            "durable": load.durable,
            "compression": load.compression,
            "batched": load.batched,
            "devices": load.devices,
            "authority": authority,
            "patience": f"{PATIENCE}s",
        }
        self._process = subprocess.Popen(
            [toolchains.go(Path(__file__).parent), *(f"-{k}={v}" for k, v in flags.items())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.send(0, 0)  # answered once it is connected

    def begin(self, count: int, rate: float) -> None:
        print(count, rate, file=self._process.stdin, flush=True)

    def finish(self) -> list[float]:
        if not (line := self._process.stdout.readline()):
            raise LoadError("the Go client gave up, for the reason above")
        return json.loads(line)

    def send(self, count: int, rate: float) -> list[float]:
        self.begin(count, rate)
        return self.finish()

    def __enter__(self):
        return self.send

    def __exit__(self, *_: object) -> None:
        self._process.communicate(timeout=PATIENCE)


def kafka(broker, load: Load):
    return Program("kafka", broker.kafka, load)


def amqp(broker, load: Load):
    return Program("amqp", broker.amqp_url, load, authority=_authority(broker, load))


def mqtt(broker, load: Load):
    return Program(
        "mqtt", f"{broker.mqtt_host}:{broker.mqtt_port}", load, authority=_authority(broker, load)
    )


def _authority(broker, load: Load) -> str:
    return str(broker.authority_file) if load.tls else ""


@contextmanager
def mqtt_into_topic(broker, load: Load):
    """The raw MQTT publisher, and a Kafka consumer of the topic that captures its subject."""
    name = fresh_name()
    reader = Program("kafka-read", broker.kafka, load, f"{name}.t")
    with reader, drive.mqtt(broker, load, f"{name}/t") as publish:

        def send(count: int, rate: float) -> list[float]:
            reader.begin(count, rate)
            publish(count, rate)
            return reader.finish()

        yield send
