"""A cluster on an object store, and a single broker that moves into one."""

import pytest

from compat.cluster.nodes import Nodes
from compat.cluster.postgres import query
from compat.objects.cold import (
    VALUES,
    cold_topic,
    consumed,
    consumer_of,
    flags,
    moved,
    refusal,
    triwire,
)
from compat.waiting import eventually
from tests.http.rest import Rest

pytestmark = pytest.mark.extended

NO_GRACE = "--object-store-delete-after-ms=0"


def test_the_next_owner_reads_and_deletes_what_the_last_one_moved(url, folder, tmp_path):
    with Nodes(tmp_path, url) as nodes:
        first, second = (nodes.add(*flags(folder), NO_GRACE) for _ in range(2))
        assert nodes.owner() is first
        cold_topic(first)
        moved(first)
        assert query(url, "SELECT count(*) FROM triwire.entries")[0][0] == 2  # the pointers
        assert "set object_store" in refusal(f"--store={url}")
        first.kill()
        assert nodes.owner(other_than=first) is second

        assert consumed(consumer_of(second)) == VALUES
        Rest(second.http_url).delete("/v1/topics/t")
        eventually(lambda: not folder.files())


def test_a_migrated_directory_brings_its_objects_along(launch, url, folder):
    broker = launch(*flags(folder))
    cold_topic(broker)
    moved(broker)
    broker.stop()
    status, output = triwire("migrate", f"--data-dir={broker.data_dir}", f"--store={url}")
    assert status == 0 and f"--object-store {folder.url}" in output

    node = launch(f"--store={url}", *flags(folder), NO_GRACE)
    assert consumed(consumer_of(node)) == VALUES
    Rest(node.http_url).delete("/v1/topics/t")
    eventually(lambda: not folder.files())
