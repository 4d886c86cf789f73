"""NATS server as an MQTT broker. It is the `nats-server` on PATH: Debian 12 has 2.9."""

from contextlib import contextmanager
from pathlib import Path

from compat.peers.process import HOST, accepts, free_ports, running

# It serves MQTT only with JetStream, where it keeps QoS 1 messages.
CONFIG = """\
server_name: peer
listen: {host}:{own_port}
jetstream {{ store_dir: "{directory}" }}
mqtt {{ listen: {host}:{port} }}
"""


@contextmanager
def start(directory: Path):
    own_port, port = free_ports(2)
    config = directory / "nats.conf"
    config.write_text(CONFIG.format(host=HOST, own_port=own_port, port=port, directory=directory))
    command = ["nats-server", "--config", config]
    with running(command, directory / "nats.log", lambda: accepts(port), mqtt_port=port) as peer:
        yield peer
