"""DescribeQuorum. The node is the only voter, and its metadata log is its sequence of commits."""

from typing import Final

from broker.access import CLUSTER, Right
from broker.time import date_of
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused
from protocols.kafka.registry import serves
from protocols.kafka.schemas import quorum as wire

METADATA_LOG: Final = wire.WantedLog(
    topic_name="__cluster_metadata", partitions=[wire.WantedPartition(partition_index=0)]
)


@serves(wire.DESCRIBE_QUORUM)
def describe_quorum(
    call: Call[wire.DescribeQuorumResponse], request: wire.DescribeQuorumRequest
) -> wire.DescribeQuorumResponse:
    call.client.require(Right.DESCRIBE, CLUSTER, "")
    if request.topics != [METADATA_LOG]:
        text = f"only partition 0 of {METADATA_LOG.topic_name} has a quorum"
        raise Refused(Code.UNKNOWN_TOPIC_OR_PARTITION, text)
    shard, (host, port) = call.client.shard, call.address
    commits, now = shard.journal.durable, date_of(shard.clock.now())
    voter = wire.Voter(
        replica_id=call.node_id,
        log_end_offset=commits,
        last_fetch_timestamp=now,
        last_caught_up_timestamp=now,
    )
    quorum = wire.Quorum(
        partition_index=0,
        leader_id=call.node_id,
        leader_epoch=call.leader_epoch,
        high_watermark=commits,
        current_voters=[voter],
    )
    return wire.DescribeQuorumResponse(
        topics=[wire.QuorumLog(topic_name=METADATA_LOG.topic_name, partitions=[quorum])],
        nodes=[
            wire.QuorumNode(
                node_id=call.node_id, listeners=[wire.Endpoint(name="KAFKA", host=host, port=port)]
            )
        ],
    )
