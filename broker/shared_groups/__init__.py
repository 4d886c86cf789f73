"""Per-message delivery from topics: shared groups and stream consumers."""

from broker.shared_groups.group import GroupDefinition, SharedGroup, edge
from broker.shared_groups.reader import GROUP, TopicReader
from broker.shared_groups.registry import SharedGroups
