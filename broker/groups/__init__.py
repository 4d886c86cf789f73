"""Kafka's groups (classic, consumer and share): members, assignments and committed offsets."""

from broker.groups.assignors import ASSIGNORS
from broker.groups.classic import ClassicMembership, JoinResult
from broker.groups.classic_members import ClassicMembers
from broker.groups.configs import GROUP_OPTIONS, SHARE_DELIVERIES, SHARE_IN_FLIGHT, SHARE_LOCK
from broker.groups.consumer import ConsumerMembership
from broker.groups.coordinator import SWEEP_MS, GroupCoordinator
from broker.groups.errors import (
    GroupError,
    IllegalGeneration,
    InconsistentGroupProtocol,
    UnknownMemberId,
)
from broker.groups.group import Group, Lag
from broker.groups.ids import check_id, check_named
from broker.groups.membership import Kind, MemberIdentity, State
from broker.groups.modern import JOINING, STATIC_LEAVING, Heartbeat, ModernMembership
from broker.groups.records import (
    NO_PRODUCER,
    ClassicMember,
    Commit,
    ModernMember,
    TopicIdPartition,
    TopicPartition,
)
from broker.groups.regex import TopicRegex
from broker.groups.share import ShareMembership
from broker.groups.share_consumer import AckBatch, FetchLimit, ShareConsumer
