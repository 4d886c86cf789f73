"""Measures MQTT at scale: the memory of many clients, and matching among many subscriptions."""

import argparse
import itertools
import resource
import statistics

from bench.contestants import OURS, Contestant
from tests.mqtt.wire import SUBACK, Clients

MB = 2**20
FEW = 100
READERS = 10
BATCH = 500
BODY = b"x" * 100
# A device's subscription takes these forms in turn. Each matches what `topic` gives for it.
FILTERS = ["site/{}/+/state", "site/{}/#", "+/{}/+/+"]


def topic(device: int, serial: int) -> str:
    return f"site/{device}/{serial}/state"


def device_filter(device: int) -> str:
    return FILTERS[device % len(FILTERS)].format(device)


def memory(broker: Contestant, count: int) -> int:
    """Resident bytes once so many clients have each subscribed and been sent a message."""
    with Clients(broker.broker, 5) as connect:
        devices = [connect.subscribed(device_filter(n), keep_alive=600) for n in range(count)]
        writer = connect()
        for number, device in enumerate(devices):
            writer.publish(topic(number, 0), BODY)
            if device.receive().topic != topic(number, 0):
                raise SystemExit(f"client {number} got another's message")
        return broker.resident_bytes()


class Matching:
    """A broker with so many subscriptions, and a stream of messages that each match one."""

    def __init__(self, broker: Contestant, subscriptions: int) -> None:
        connect = broker.enter_context(Clients(broker.broker, 4))
        self._broker = broker
        self._subscriptions = subscriptions
        self._serials = itertools.count()
        self._writer = connect()
        self._readers = [connect() for _ in range(READERS)]
        for index, reader in enumerate(self._readers):
            wishes = [(device_filter(n), 0) for n in range(index, subscriptions, READERS)]
            for start in range(0, len(wishes), BATCH):
                reader.send(reader.subscribe_packet(*wishes[start : start + BATCH]))
                if any(reader.expect(SUBACK).reasons):
                    raise SystemExit("a subscription was refused")

    def microseconds(self, messages: int) -> float:
        """Broker CPU per message. No topic comes twice, so that no cache spares it the matching."""
        writer, batches = self._writer, -(-messages // BATCH)
        before = self._broker.cpu_seconds()
        for _ in range(batches):
            serials = itertools.islice(self._serials, BATCH)
            # A prime stride visits the subscriptions in no order that memory caches could use.
            sent = [(serial * 7919 % self._subscriptions, serial) for serial in serials]
            writer.send(*[writer.publish_packet(topic(*each), BODY) for each in sent])
            for device, serial in sent:
                if self._readers[device % READERS].receive().topic != topic(device, serial):
                    raise SystemExit(f"message {serial} went astray")
        return (self._broker.cpu_seconds() - before) / (batches * BATCH) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser("bench.mqtt_scale", description=__doc__)
    add = parser.add_argument
    add("--compiled", help="the Python that has Triwire's wheel; by default the checkout runs")
    add("--clients", type=int, default=10_000)
    add("--subscriptions", type=int, default=100_000, help=f"to compare with {FEW}")
    add("--messages", type=int, default=50_000, help="in each run")
    add("--runs", type=int, default=3, help="after one to warm up")
    options = parser.parse_args()
    if min(options.clients, options.subscriptions, options.messages, options.runs) < 1:
        parser.error("every count must be above zero")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most_files < options.clients + 100:
        parser.error(f"--clients needs more than the {most_files} open files that ulimit allows")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    with Contestant(OURS, options.compiled) as broker:
        resident = memory(broker, options.clients)
        each = (resident - broker.idle_bytes) / options.clients / 1024
        print(f"{options.clients:,} clients: {resident / MB:.0f} MB resident, {each:.1f} KB each")

    with Contestant(OURS, options.compiled) as small, Contestant(OURS, options.compiled) as large:
        pair = Matching(small, FEW), Matching(large, options.subscriptions)
        runs = [
            [one.microseconds(options.messages) for one in pair] for _ in range(options.runs + 1)
        ]
        few, many = map(statistics.median, zip(*runs[1:], strict=True))
        print(f"{FEW:,} subscriptions: {few:.1f} µs a message")
        print(
            f"{options.subscriptions:,} subscriptions: {many:.1f} µs, {many / few:.2f} times that"
        )


if __name__ == "__main__":
    main()
