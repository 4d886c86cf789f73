"""Mosquitto 2.0 from conda-forge."""

import getpass
from contextlib import contextmanager
from pathlib import Path

from compat import toolchains
from compat.peers.process import HOST, accepts, free_ports, running

CONFIG = """\
listener {port} {host}
allow_anonymous true
# Past its default of 1,000 queued messages it drops, and a benchmark counts every one.
max_queued_messages 100000
"""


def install() -> Path:
    """Return the prefix, whose bin/ also has mosquitto_pub, mosquitto_sub and mosquitto_rr."""
    return toolchains.conda("mosquitto", "mosquitto=2.0")


@contextmanager
def start(directory: Path, more_config: str = "", tls: Path | None = None):
    """`tls` is a file with the listener's certificate and key."""
    if tls:  # It would leave root for a user who cannot read the file.
        more_config += f"certfile {tls}\nkeyfile {tls}\nuser {getpass.getuser()}\n"
    (port,) = free_ports(1)
    config = directory / "mosquitto.conf"
    config.write_text(CONFIG.format(host=HOST, port=port) + more_config)
    command = [install() / "sbin" / "mosquitto", "-c", config]
    log_file = directory / "mosquitto.log"
    with running(command, log_file, lambda: accepts(port), mqtt_port=port) as peer:
        yield peer
