"""Backups, copies and snapshots of a store, and which of them may delete its objects."""

import os
import shutil
from contextlib import closing
from copy import deepcopy

import pytest

from broker.store.local import LocalStore, back_up
from broker.store.objects.bucket import BucketError
from broker.store.objects.context import Sizes
from broker.store.objects.ownership import TOKENS
from tests.objects.rig import GRACE_MS, TieredLogs
from tests.objects.test_topics import browsed, filled


def copy_of(world, **options):
    return TieredLogs(world.bucket, deepcopy(world.store._shards), options)


def delete_topic(world):
    world.namespace.topics.delete(world.client, "t")
    world.clock.advance(2 * GRACE_MS)


def test_a_copy_deletes_its_own_objects_and_none_of_the_originals(world):
    filled(world)
    names = world.bucket.names
    copy = copy_of(world, place="elsewhere")
    copy.produce("the copy's")
    copy.move()
    assert (browsed(copy), len(world.bucket.names)) == (list(range(31)), len(names) + 1)

    delete_topic(copy)
    assert world.bucket.names == names
    delete_topic(world)
    assert world.bucket.objects == {}


def test_a_restored_store_deletes_what_it_came_with_once_it_adopts_that(world):
    filled(world)
    restored = copy_of(world, place="elsewhere")
    delete_topic(restored)
    assert world.bucket.names

    restored.options["object_store_adopt"] = True
    restored.restart()
    restored.clock.advance(GRACE_MS)
    assert world.bucket.objects == {}


def test_an_old_snapshot_of_the_disk_finds_that_it_is_a_copy(world):
    filled(world)
    snapshot = deepcopy(world.store._shards)
    world.restart()
    world.move()

    delete_topic(TieredLogs(world.bucket, snapshot))
    assert browsed(world) == list(range(30))


def test_a_fresh_snapshot_is_told_by_the_original_that_it_is_a_copy(world):
    filled(world)
    clone = copy_of(world)
    clone.move()
    world.clock.advance(Sizes.marker_ms)

    delete_topic(clone)
    assert browsed(world) == list(range(30))


def test_a_snapshot_that_starts_while_the_original_is_stopped_deletes_none_of_its_objects(world):
    filled(world)
    clone = copy_of(world)
    clone.move()
    world.restart()
    world.move()

    delete_topic(clone)
    assert browsed(world) == list(range(30))


def test_an_old_snapshot_adopts_its_objects_in_one_start(world):
    filled(world)
    snapshot = deepcopy(world.store._shards)
    world.restart()
    world.move()

    delete_topic(TieredLogs(world.bucket, snapshot, {"object_store_adopt": True}))
    assert world.bucket.objects == {}


def test_restarts_that_cannot_write_the_marker_do_not_make_a_store_a_copy(world, monkeypatch):
    def refuse(name, pieces):
        raise BucketError("it answered 503")

    filled(world)
    with monkeypatch.context() as patch:
        patch.setattr(world.bucket, "put", refuse)
        for _ in range(TOKENS + 1):
            world.restart()
            world.move()
    world.restart()

    delete_topic(world)
    assert world.bucket.objects == {}


@pytest.mark.parametrize("restored", [False, True])
def test_a_directory_is_itself_when_renamed_and_not_when_restored_onto_the_same_inodes(
    tmp_path, restored
):
    def identity(name):
        with closing(LocalStore(tmp_path / name, lambda _: None)) as store:
            return store.identity()

    identity("data")
    os.utime(tmp_path / "data/lock", (0, 0))  # it was made long ago
    original = identity("data")
    back_up(tmp_path / "data", tmp_path / "backup")
    (tmp_path / "data").rename(tmp_path / "renamed")
    if restored:
        shutil.copytree(tmp_path / "backup", tmp_path / "renamed", dirs_exist_ok=True)

    assert (identity("renamed") == original) is not restored
