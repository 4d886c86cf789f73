"""The config file, read and declared on a node in memory. No listener is opened."""

import tempfile
from pathlib import Path

from tests.core.world import World
from tests.fuzz.stage import no_errors_logged
from triwire._server.config import Config
from triwire._server.declarations import _declare_contents
from triwire._server.keys import SetupError
from triwire._server.settings import SECTIONS

SETTINGS = b"""
data_dir = "~/data"
retention_ms = "1h30m"
max_disk = "1.5 GiB"
mesh = "off"
disk_full = "evict"
default_partitions = 5
http_allowed_origins = ["https://example.com"]
[listeners.inner]
protocol = "mqtt"
port = 0
allowed_cidrs = "127.0.0.0/8, ::1"
"""
CONTENTS = b"""
[queues.a]
subscriptions = ["a/*/>", "!a/b"]
ttl_ms = "5s"
max_bytes = 1e3
redelivery_backoff = 1.5
max_priority = 2
[topics."b.c"]
partitions = 2
retention_hours = "3d"
config = { "cleanup.policy" = "compact", "min.cleanable.dirty.ratio" = 0.5, "segment.ms" = 9 }
[topics."b.c".groups.g]
start = "earliest"
tags = "x || y"
"""


def check_file(data):
    """A file is taken, or refused in one line."""
    with tempfile.TemporaryDirectory() as directory, no_errors_logged():
        file = Path(directory, "triwire.toml")
        file.write_bytes(data)
        try:
            config = Config({}, {}, file)
            for section in SECTIONS.values():
                config.section(section)
            world = World(max_partitions=20)
            _declare_contents(config, world.namespace)
        except SetupError as refusal:
            assert "\n" not in str(refusal)
        else:
            world.restart()


def files():
    return [SETTINGS, CONTENTS, SETTINGS.decode().encode("utf-16")]
