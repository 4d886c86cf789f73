"""Topics: partitioned logs that are kept by time, size or key, whether read or not."""

from broker.topics.backwards import browse_before
from broker.topics.browse import browse_partition, offset_at, offsets_at
from broker.topics.chunked_reader import ChunkedReader
from broker.topics.compaction import record_count
from broker.topics.config import (
    INERT,
    INT_MAX,
    LONG_MAX,
    TOPIC_OPTIONS,
    UNLIMITED,
    Kind,
    Option,
    TopicConfig,
    split_list,
)
from broker.topics.errors import InvalidProducerEpoch, InvalidTxnState, NotLeaderOrFollower
from broker.topics.isolation import Marker
from broker.topics.layouts import LAYOUTS, Record
from broker.topics.lookup import OffsetAndTimestamp, first_since, newest
from broker.topics.losses import losses_under
from broker.topics.partition import Follower, Partition
from broker.topics.producers import (
    NO_OFFSET,
    PRODUCER_IDLE_MS,
    SEQUENCES,
    Origin,
    Producer,
    Written,
)
from broker.topics.records import StoredTopic
from broker.topics.registry import LEGAL_NAME, LONGEST_NAME, Topics
from broker.topics.retention import oldest_arrival
from broker.topics.search import Criteria, TopicSearch
from broker.topics.topic import Topic
