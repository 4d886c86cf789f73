"""A real Mosquitto at the edge, bridged to the broker with only the settings under test."""

import socket
from contextlib import ExitStack

import pytest

from compat.peers import mosquitto
from compat.peers.process import HOST
from compat.waiting import eventually
from tests.mqtt.wire import RETAIN_AS_PUBLISHED, Clients, frame, short

pytestmark = pytest.mark.extended
every_version = pytest.mark.parametrize("version", ["mqttv31", "mqttv311", "mqttv50"])

USERS = """
[users.watcher]
password = "Watcher-123"
admin = true

[users.plain]
password = "Bridge-123"
read = [">"]
write = [">"]

[users.reporting]
password = "Bridge-123"
read = [">"]
write = [">", "$SYS/broker/connection/*/state"]
"""


class Edge:
    """Mosquitto with one bridge to `centre`. `connect` makes its local clients."""

    def __init__(self, centre, name, directory):
        self.state_topic = f"$SYS/broker/connection/{socket.gethostname()}.{name}/state"
        self._config = [f"connection {name}", f"address {HOST}:{centre.mqtt_port}"]
        self._directory = directory
        self._stack = ExitStack()

    def start(self, *lines):
        """Returns once the bridge has connected. Its subscriptions may still be on their way."""
        config = "\n".join([*self._config, *lines, ""])
        running = self._stack.enter_context(mosquitto.start(self._directory, config))
        self.connect = self._stack.enter_context(Clients(running, 5))
        await_state(self.connect.subscribed(self.state_topic), b"1")

    def kill(self):
        self._stack.close()


def await_state(watcher, state):
    while watcher.receive().payload != state:
        pass


def await_subscriber(client, topic):
    eventually(lambda: client.publish(topic).reason == 0)


@pytest.fixture
def edge_of(name, tmp_path):
    made = []
    yield lambda centre: made.append(Edge(centre, name, tmp_path)) or made[-1]
    for edge in made:
        edge.kill()


@pytest.fixture
def edge(server, edge_of):
    return edge_of(server)


@pytest.fixture
def centre(server):
    with Clients(server, 5) as clients:
        yield clients


def test_a_bridge_on_its_defaults_reports_its_state_and_forwards(edge, centre, name):
    reader, watcher = centre.subscribed(f"{name}/#"), centre.subscribed(edge.state_topic)
    edge.start(f"topic {name}/#")
    assert watcher.receive().payload == b"1"
    edge.connect().publish(f"{name}/up", b"reading")
    assert reader.receive().payload == b"reading"
    edge.kill()
    assert watcher.receive().payload == b"0"
    last = centre.subscribed(edge.state_topic).receive()
    assert (last.payload, last.retain) == (b"0", True)


@every_version
@pytest.mark.parametrize("direction", ["in", "out", "both"])
def test_messages_cross_once_and_only_in_the_bridges_direction(
    edge, centre, name, version, direction
):
    topics = [f"topic {name}/data {direction} 1", f"topic {name}/end/+ both 1"]
    edge.start(f"bridge_protocol_version {version}", *topics)
    await_subscriber(centre(), f"{name}/end/ready")
    near, far = centre(), edge.connect()
    for client, side in (near, "edge"), (far, "centre"):
        client.subscribe(f"{name}/data")
        client.subscribe(f"{name}/end/{side}")

    def crossing(writer, reader, side):
        """What the reader gets ahead of a marker that follows a message over the bridge."""
        writer.publish(f"{name}/data", side.encode())
        writer.publish(f"{name}/end/{side}", b"end")
        assert writer.receive().payload == side.encode()
        return list(iter(lambda: reader.receive().payload, b"end"))

    for _ in range(2):  # an echo of the first round would show in the second
        assert crossing(far, near, "edge") == [b"edge"] * (direction != "in")
        assert crossing(near, far, "centre") == [b"centre"] * (direction != "out")


@every_version
def test_retained_messages_stay_retained_across_a_bridge(edge, centre, name, version):
    near = centre()
    near.publish(f"{name}/before", b"1", retain=True)
    edge.start(f"bridge_protocol_version {version}", f"topic {name}/# both 1")
    far = edge.connect.subscribed(f"{name}/#", 1 | RETAIN_AS_PUBLISHED)
    got = [far.receive()]
    near.subscribe(f"{name}/up", 1 | RETAIN_AS_PUBLISHED)
    near.publish(f"{name}/down", b"2", retain=True)
    got.append(far.receive())
    far.publish(f"{name}/up", b"3", retain=True)
    got.append(near.receive())
    assert [(one.payload, one.retain) for one in got] == [(b"1", True), (b"2", True), (b"3", True)]


@every_version
@pytest.mark.parametrize("direction", ["in", "out"])
def test_a_burst_at_qos_2_crosses_whole(edge, centre, name, version, direction):
    """Mosquitto acknowledges, and drops, the QoS 2 messages past 20 in flight before version 5."""
    topics = [f"topic {name}/data {direction} 2", f"topic {name}/ready in"]
    edge.start(f"bridge_protocol_version {version}", *topics)
    await_subscriber(centre(), f"{name}/ready")
    source, sink = (centre, edge.connect) if direction == "in" else (edge.connect, centre)
    reader, writers = sink.subscribed(f"{name}/data"), [source() for _ in range(10)]
    for writer in writers:
        packets = [writer.publish_packet(f"{name}/data", b"x", 2, id=n) for n in range(1, 21)]
        writer.send(*packets, *[frame(0x62, short(n)) for n in range(1, 21)])
    assert reader.payloads(200) == [b"x"] * 200


@every_version
@pytest.mark.parametrize(("user", "states"), [("plain", []), ("reporting", [b"1", b"0"])])
def test_a_users_bridge_works_and_reports_its_state_only_with_the_right_to(
    launch, edge_of, name, version, user, states
):
    server = launch("--memory", config=USERS)
    edge, login = edge_of(server), ("watcher", "Watcher-123")
    with Clients(server, 5) as centre:
        reader = centre.subscribed(name, login=login)
        watcher = centre.subscribed(edge.state_topic, login=login)
        credentials = f"remote_username {user}", "remote_password Bridge-123"
        edge.start(f"bridge_protocol_version {version}", f"topic {name} out 1", *credentials)
        edge.connect().publish(name, b"reading")
        assert reader.receive().payload == b"reading"
        edge.kill()
        if not states:
            eventually(lambda: "was not published" in server.log())
        assert watcher.payloads(len(states)) == states
        assert watcher.drain() == []
