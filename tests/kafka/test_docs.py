"""The Kafka pages against what is served."""

import re
from pathlib import Path

from protocols.kafka.broker_configs import SETTINGS
from protocols.kafka.registry import handlers

PAGE = Path(__file__).parents[2] / "docs" / "compatibility" / "kafka.md"


def test_the_compatibility_page_lists_exactly_the_apis_and_versions_served():
    rows = re.findall(r"^\| (\d+) \| (\w+) \| (\d+)-?(\d*) \|$", PAGE.read_text(), re.MULTILINE)

    listed = {
        int(key): (name, range(int(first), int(last or first) + 1))
        for key, name, first, last in rows
    }

    assert listed == {key: (it.api.name, it.api.versions) for key, it in handlers().items()}


def test_the_manual_pairs_each_broker_config_with_its_setting():
    rows = (PAGE.parents[1] / "kafka.md").read_text().splitlines()

    for config, setting in SETTINGS.items():
        assert any(it.startswith(f"| `{setting}` |") and f"`{config}`" in it for it in rows), config
