"""Counts the messages that a queue or a stream would drop under another policy."""

from collections.abc import Mapping
from typing import Any

from broker import queues, topics
from broker.policies.precedence import queue_settings, stream_configs
from broker.queues import Losses, Queue
from broker.topics import Topic, TopicConfig


async def losses_under(governed: Queue | Topic, definition: Mapping[str, Any]) -> Losses:
    """`definition` is the merged one of the policies that would govern it."""
    if isinstance(governed, Queue):
        settings = queue_settings(governed.name, governed.definition, definition)
        return await queues.losses_under(governed, settings)
    imposed = stream_configs(definition)
    config = TopicConfig(governed.config.overrides, governed.shard.settings, imposed)
    return Losses(await topics.losses_under(governed, config), True)
