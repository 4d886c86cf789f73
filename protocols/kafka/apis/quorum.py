"""DescribeQuorum. The node is the only voter, and its metadata log is its sequence of commits."""

from __future__ import annotations

from typing import Final

from broker.time import date_of
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused
from protocols.kafka.registry import serves
from protocols.kafka.schemas.quorum import (
    DESCRIBE_QUORUM,
    DescribeQuorumRequest,
    DescribeQuorumResponse,
    Endpoint,
    Quorum,
    QuorumLog,
    QuorumNode,
    Voter,
    WantedLog,
    WantedPartition,
)

METADATA_LOG: Final = WantedLog(
    topic_name="__cluster_metadata", partitions=[WantedPartition(partition_index=0)]
)


@serves(DESCRIBE_QUORUM)
def describe_quorum(
    call: Call[DescribeQuorumResponse], request: DescribeQuorumRequest
) -> DescribeQuorumResponse:
    if request.topics != [METADATA_LOG]:
        text = f"only partition 0 of {METADATA_LOG.topic_name} has a quorum"
        raise Refused(Code.UNKNOWN_TOPIC_OR_PARTITION, text)
    namespace, (host, port) = call.client.namespace, call.address
    commits, now = namespace.shard.journal.durable, date_of(namespace.shard.clock.now())
    voter = Voter(
        replica_id=call.node_id,
        log_end_offset=commits,
        last_fetch_timestamp=now,
        last_caught_up_timestamp=now,
    )
    quorum = Quorum(
        partition_index=0,
        leader_id=call.node_id,
        leader_epoch=call.leader_epoch,
        high_watermark=commits,
        current_voters=[voter],
    )
    return DescribeQuorumResponse(
        topics=[QuorumLog(topic_name=METADATA_LOG.topic_name, partitions=[quorum])],
        nodes=[
            QuorumNode(
                node_id=call.node_id, listeners=[Endpoint(name="KAFKA", host=host, port=port)]
            )
        ],
    )
