"""The only code that touches the data directory or a database."""

from broker.store.changes import Append, Change, DeleteLog, Drop, Entry, Erase, Put, Replace, Trim
from broker.store.cluster import (
    CATALOGUE,
    Bulk,
    ClusterView,
    Endpoint,
    Member,
    NodeInfo,
    Registry,
    RemoteStore,
    ShardAssignment,
)
from broker.store.interface import (
    BULK_BYTES,
    Pairs,
    Seek,
    ShardStore,
    Span,
    Store,
    StoreError,
    Usage,
)
from broker.store.memory import MemoryStore
from broker.store.settings import ObjectSettings, StoreSettings
from broker.store.tier import (
    END_OF_KEYS,
    NEEDS_OBJECT_STORE,
    Lasting,
    LocalRetention,
    ObjectStatus,
    Placement,
    RemoteError,
    Tier,
    has_pointers,
    objects_of,
    tier_of,
)
from broker.store.transfer import Transfer
