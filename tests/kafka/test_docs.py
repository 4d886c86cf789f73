"""The Kafka pages against what is served."""

import re
from pathlib import Path

from protocols.kafka.registry import handlers

PAGE = Path(__file__).parents[2] / "docs" / "compatibility" / "kafka.md"


def test_the_compatibility_page_lists_exactly_the_apis_and_versions_served():
    rows = re.findall(r"^\| (\d+) \| (\w+) \| (\d+)-?(\d*) \|$", PAGE.read_text(), re.MULTILINE)

    listed = {
        int(key): (name, range(int(first), int(last or first) + 1))
        for key, name, first, last in rows
    }

    assert listed == {key: (it.api.name, it.api.versions) for key, it in handlers().items()}
