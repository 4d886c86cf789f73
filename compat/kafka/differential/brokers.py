"""Sends each request to Triwire and to Apache Kafka, and checks that they answer alike.

A conversation sees only Triwire's answers. The ids that each broker makes up, of topics, members
and producers, are paired when they first appear, and translated in later requests.
"""

import itertools
import select
import time

import msgspec

from compat.kafka.differential.differences import comparable
from compat.kafka.wire import Wire
from compat.waiting import eventually
from protocols.kafka.codec import NO_UUID, Struct
from protocols.kafka.schemas import configs
from protocols.kafka.schemas.login import API_VERSIONS

CLOSED = "the connection closed"
PATIENCE = 30  # seconds for Apache Kafka to catch up with what it has acknowledged
ID_FIELDS = {"topic_id", "member_id", "leader", "producer_id", "v3_and_below_producer_id"}
MARKER = "marker"  # a group whose config shows how far Apache Kafka has got
NO_IDS = (NO_UUID, "", None, -1)

_markers = itertools.count(16_000)


class Brokers:
    def __init__(self, ours: str, theirs: str):
        self.addresses = (ours, theirs)
        self.their_ids = {}
        self._connections = []
        self.control = self.connect()

    def connect(self, client_id="differential"):
        self._connections.append(Connections(self, client_id))
        return self._connections[-1]

    def close(self):
        for each in self._connections:
            each.close()

    def await_metadata(self):
        """Wait until Apache Kafka's broker has applied all that its controller has accepted.

        It applies changes in order, but shows the last of a batch before it has acted on the rest.
        """
        for _ in range(2):
            self._await_marker(str(next(_markers) % 40_000 + 15_000))

    def _await_marker(self, value):
        wire, name = self.control.wires[1], "share.record.lock.duration.ms"
        group = {"resource_type": configs.ResourceType.GROUP, "resource_name": MARKER}
        change = configs.ConfigChange(name=name, config_operation=0, value=value)
        changed = [configs.ChangedConfigs(configs=[change], **group)]
        request = configs.IncrementalAlterConfigsRequest(resources=changed)
        assert not wire.call(configs.INCREMENTAL_ALTER_CONFIGS, request).responses[0].error_code
        wanted = [configs.WantedConfigs(configuration_keys=[name], **group)]
        query = configs.DescribeConfigsRequest(resources=wanted)

        def applied():
            return wire.call(configs.DESCRIBE_CONFIGS, query).results[0].configs[0].value == value

        eventually(lambda: applied() or applied() or applied(), PATIENCE)

    def translated(self, value, field=""):
        """A request, or a part of one, with Apache Kafka's ids in place of Triwire's."""
        if isinstance(value, Struct):
            fields = msgspec.structs.asdict(value).items()
            return type(value)(**{name: self.translated(each, name) for name, each in fields})
        if isinstance(value, list):
            return [self.translated(each, field) for each in value]
        return self.their_ids.get(value, value) if field in ID_FIELDS else value

    def mismatches(self, ours, theirs, path, field=""):
        """Yield a line for each place where two answers differ."""
        if isinstance(ours, Struct) and isinstance(theirs, Struct):
            for name in ours.__struct_fields__:
                pair = comparable(ours, name, self.translated), comparable(theirs, name)
                yield from self.mismatches(*pair, f"{path}.{name}", name)
        elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
            for pair in zip(ours, theirs, strict=True):
                yield from self.mismatches(*pair, path, field)
        else:
            if field in ID_FIELDS and ours not in NO_IDS and theirs not in NO_IDS:
                if theirs not in self.their_ids.values():  # or Apache Kafka shows an old member
                    self.their_ids.setdefault(ours, theirs)
                ours = self.their_ids.get(ours, ours)
            if ours != theirs:
                yield f"{path}: {_quoted(ours, theirs)}"


class Connections:
    """One client's connection to each of the two brokers."""

    def __init__(self, brokers, client_id):
        self.wires = [Wire(address, client_id, PATIENCE) for address in brokers.addresses]
        self._brokers = brokers
        self._client_id = client_id
        self._asked = None
        self.wires[0].call(API_VERSIONS, API_VERSIONS.request())  # or it would have to log in soon

    def close(self):
        for wire in self.wires:
            wire.close()

    def call(self, api, request, version=None):
        """Triwire's answer, which must be like Apache Kafka's."""
        self.send(api, request, version)
        return self.receive()

    def read(self, api, request, version=None):
        """As `call`, for a request that changes nothing. Apache Kafka may take time to agree."""
        ours = self.call_one(0, api, request, version)
        deadline = time.monotonic() + PATIENCE
        while self._mismatches(ours, theirs := self.call_one(1, api, request, version)):
            if time.monotonic() > deadline:
                break
            time.sleep(0.01)
        return self.check(ours, theirs)

    def call_one(self, side, api, request, version=None):
        self._send(side, api, request, version)
        return self._receive(side)

    def send(self, api, request, version=None):
        for side in range(2):
            self._send(side, api, request, version)

    def receive(self):
        return self.check(self._receive(0), self._receive(1))

    def is_answered(self):
        """Whether Triwire has answered. Two round trips leave it nothing else to do first."""
        for _ in range(2):
            request = configs.DescribeConfigsRequest(resources=[])
            self._brokers.control.wires[0].call(configs.DESCRIBE_CONFIGS, request)
        return bool(select.select([self.wires[0].socket], [], [], 0)[0])

    def check(self, ours, theirs):
        api, request, version = self._asked
        print(f"{api.name} v{version} {request!r:.900}\n    {ours!r:.900}")
        mismatches = self._mismatches(ours, theirs)
        assert not mismatches, "\n".join([*mismatches, f"v{version} {request!r:.900}"])
        return ours

    def _mismatches(self, ours, theirs):
        return list(self._brokers.mismatches(ours, theirs, self._asked[0].name))

    def _send(self, side, api, request, version):
        self._asked = (api, request, version)
        self.wires[side].send(api, self._brokers.translated(request) if side else request, version)

    def _receive(self, side):
        try:
            return self.wires[side].receive()
        except ConnectionError:
            self.wires[side].close()
            self.wires[side] = Wire(self._brokers.addresses[side], self._client_id, PATIENCE)
            return CLOSED


def _quoted(ours, theirs):
    return f"Triwire {ours!r:.400}, Kafka {theirs!r:.400}"
