"""Topic configs: defaults, spellings and refusals."""

import pytest

from broker.errors import Invalid
from broker.settings.core import CoreSettings
from broker.shared_groups.group import GroupDefinition
from broker.topics.config import TOPIC_OPTIONS, TopicConfig

SETTINGS = CoreSettings(retention_ms=5000, max_record_bytes=700)


def test_defaults_follow_the_nodes_settings():
    config = TopicConfig({}, SETTINGS)
    assert (config.retention_ms, config.max_message_bytes) == (5000, 700)
    assert (config.subscriptions, config.mesh_subject) == (None, None)


def test_every_default_is_a_legal_value():
    defaults = {name: each.default_for(SETTINGS) for name, each in TOPIC_OPTIONS.items()}
    given = {name: value for name, value in defaults.items() if value is not None}
    assert TopicConfig(given, SETTINGS).overrides == given


def test_values_are_kept_in_their_usual_spelling():
    config = TopicConfig({"cleanup.policy": " compact , delete", "preallocate": "TRUE"}, SETTINGS)
    assert config.overrides == {"cleanup.policy": "compact,delete", "preallocate": "true"}
    assert config.compact and config.delete


def test_a_change_sets_some_and_unsets_others():
    config = TopicConfig({"retention.ms": "1", "fifo": "global"}, SETTINGS)
    changed = config.changed({"retention.ms": None, "subscriptions": ""})
    assert (changed.retention_ms, changed.global_fifo, changed.subscriptions) == (5000, True, ())


@pytest.mark.parametrize(
    "overrides",
    [
        {"no.such": "1"},
        {"retention.ms": "-2"},
        {"retention.ms": "1_000"},
        {"max.message.bytes": str(2**31)},
        {"min.cleanable.dirty.ratio": "nan"},
        {"cleanup.policy": "compact,shred"},
        {"remote.storage.enable": "true"},
        {"min.compaction.lag.ms": "9", "max.compaction.lag.ms": "8"},
    ],
    ids=str,
)
def test_a_wrong_config_is_refused_by_name(overrides):
    with pytest.raises(Invalid, match=next(iter(overrides))):
        TopicConfig(overrides, SETTINGS)


def test_a_topic_with_a_broadcasting_group_cannot_become_global_fifo(world):
    topic = world.topic("announcements", partitions=1)
    world.namespace.shared_groups.create(
        world.client, topic, "g", GroupDefinition(mode="broadcasting")
    )
    with pytest.raises(Invalid, match="broadcasting group"):
        world.namespace.topics.change(
            world.client, topic, 1, topic.config.changed({"fifo": "global"})
        )
